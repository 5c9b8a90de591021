"""What users stored still opens. The files come from a commit that released each format."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from helpers import dice, magnet, write_set

from magnet import Segmenter, check
from magnet.network.weights import read_tensors

# By format: the commit, a recipe that has changed since, that run's arguments and its stem stride.
RELEASES = {
    1: ("f5a769f", "fast", 'recipe="fast", steps=2', 2),
    2: ("8e9d8d9", "base", 'Options("base", steps=2, diameter=192)', 1),
}


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return RELEASES[request.param]


@pytest.fixture(scope="module")
def released(release, tmp_path_factory):
    command = ["git", "-C", Path(__file__).parent.parent, "archive", release[0], "magnet"]
    done, folder = subprocess.run(command, capture_output=True), tmp_path_factory.mktemp("old")
    if done.returncode:
        pytest.skip("this copy has no git history")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return folder


def test_a_bundle_and_its_weights(released, eye):
    bundle = released / "magnet" / "weights" / "fast"
    assert check(bundle, precision="fp32")["parity"]["max_error"] < 1e-4
    masks = [Segmenter(model).segment(eye).mask for model in (bundle, f"{bundle}.safetensors")]
    assert dice(*masks) > 0.98


def test_a_checkpoint_resumes(release, released, tmp_path, eye, eye_mask):
    _, recipe, arguments, stride = release
    labelled = write_set(tmp_path / "set", eye, eye_mask, "ab")
    code = f"""
from magnet.training.loop import *
train([{str(labelled)!r}], {str(tmp_path / "run")!r}, {arguments},
      checkpoint_seconds=0, on_step=lambda progress: exit())
"""
    place = {"cwd": released, "env": os.environ | {"PYTHONPATH": str(released)}}
    subprocess.run([sys.executable, "-c", code], check=True, **place)
    magnet("train", labelled, "-o", tmp_path / "run", "--recipe", recipe, "--resume")
    spec = read_tensors(tmp_path / "run" / "model.safetensors")[1]
    assert (spec.network.stem_stride, spec.training["progress"]["steps"]) == (stride, 2)
