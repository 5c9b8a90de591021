"""What users stored still opens. The files come from a commit that released each format."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest
from helpers import dice, from_git, magnet, records, report, write_set

from magnet import Segmenter, check
from magnet.export.calibration import shipped_calibration
from magnet.model.finding import SHIPPED
from magnet.network.weights import load_network, network_checksum, read_tensors

# By release: the commit, a recipe that has changed since, that run's arguments and its stem stride.
RELEASES = {
    "0.1.0": ("f5a769f", "fast", 'recipe="fast", steps=2', 2),
    "0.2.0": ("8e9d8d9", "base", 'Options("base", steps=2, diameter=192)', 1),
    "0.3.0": ("b6456e2", "base", 'Options("base", steps=2, diameter=192)', 1),
    "0.4.0": ("e6d8c8b", "fast", 'Options("fast", steps=2, diameter=192)', 4),
}


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return RELEASES[request.param]


@pytest.fixture(scope="module")
def released(release, tmp_path_factory):
    stored = from_git("archive", release[0], "magnet")
    folder = tmp_path_factory.mktemp("old")
    with tarfile.open(fileobj=io.BytesIO(stored)) as archive:
        archive.extractall(folder, filter="data")
    return folder


def run_in(released, *arguments):
    environment = os.environ | {"PYTHONPATH": str(released)}
    subprocess.run([sys.executable, *arguments], check=True, cwd=released, env=environment)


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
    run_in(released, "-c", code)
    magnet("train", labelled, "-o", tmp_path / "run", "--recipe", recipe, "--resume")
    spec = read_tensors(tmp_path / "run" / "model.safetensors")[1]
    assert (spec.network.stem_stride, spec.training.progress.steps) == (stride, 2)


def test_an_edited_threshold_is_noticed_without_a_checksum(released, tmp_path):
    bundle = shutil.copytree(released / "magnet" / "weights" / "fast", tmp_path / "bundle")
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["spec"]["threshold"] = 0.3
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    assert "--threshold" in magnet("check", bundle, status=1)


def test_an_output_folder_resumes_and_its_report_is_kept(released, tmp_path, eye, eye_mask):
    labelled, out = write_set(tmp_path / "set", eye, eye_mask, "ab"), tmp_path / "out"
    commands = [
        [command, str(data), "-o", str(out), "--model", "fast"]
        for command, data in (("segment", labelled / "images"), ("eval", labelled))
    ]
    code = (
        f"from magnet.cli import main\nfor words in {commands}: main(words, standalone_mode=False)"
    )
    run_in(released, "-c", code)
    has_checksums = "outputs_sha256" in records(out)[0]
    (out / "b.jpg.mask.png").write_text("corrected")
    page = (out / "report.html").read_bytes()
    names_its_subject = "subject" in report(out)
    for words in commands:
        magnet(*words)
    # Without a checksum, nothing shows that a mask was not corrected too.
    first = "a.jpg.mask.png" if has_checksums else "a.jpg.2.mask.png"
    assert [record["mask"] for record in records(out)] == [first, "b.jpg.2.mask.png"]
    assert (out / "b.jpg.mask.png").read_text() == "corrected"
    # A report that names its subject is replaced by the next one on that subject.
    assert names_its_subject or (out / "report.2.html").read_bytes() == page
    assert "2 were already done" in magnet(*commands[0])


@pytest.mark.parametrize("release", [RELEASES["0.3.0"]], scope="module")
@pytest.mark.parametrize("name", SHIPPED)
def test_a_copy_of_shipped_weights_still_finds_its_int8_table(released, name):
    network, spec = load_network(released / "magnet" / "weights" / f"{name}.safetensors")
    calibration = shipped_calibration(network_checksum(network, spec))
    assert calibration.ranges and calibration.gpu_ranges
