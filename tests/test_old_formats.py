"""What users stored with format 1 still opens. The files come from the commit that released it."""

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

FORMAT_1 = "f5a769f"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    command = ["git", "-C", Path(__file__).parent.parent, "archive", FORMAT_1, "magnet"]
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


def test_a_checkpoint_resumes(released, tmp_path, eye, eye_mask):
    labelled = write_set(tmp_path / "set", eye, eye_mask, "ab")
    code = f"""
from magnet.training.loop import train
train([{str(labelled)!r}], {str(tmp_path / "run")!r}, recipe="fast", steps=2,
      checkpoint_seconds=0, on_step=lambda progress: exit())
"""
    place = {"cwd": released, "env": os.environ | {"PYTHONPATH": str(released)}}
    subprocess.run([sys.executable, "-c", code], check=True, **place)
    magnet("train", labelled, "-o", tmp_path / "run", "--recipe", "fast", "--resume")
    spec = read_tensors(tmp_path / "run" / "model.safetensors")[1]
    assert (spec.network.stem_stride, spec.training["progress"]["steps"]) == (2, 2)
