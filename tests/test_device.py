"""What a screening device relies on: the self-test, and a runtime that keeps to itself."""

import json
import os
import shutil

import numpy as np
import pytest
from helpers import RUNTIMES, magnet, needs, python_without, swap_file

from magnet import InputError, ModelError, ParityError, Segmenter, check
from magnet.model.bundle import Bundle
from magnet.model.finding import SHIPPED, find_model


@pytest.mark.parametrize("name", SHIPPED)
def test_check_passes_without_torch_and_says_what_is_missing(name):
    done = python_without(["torch"], f"from magnet.cli import main; main(['check', {name!r}])")
    assert done.returncode == 0, done.stderr
    assert f"passed ({name}: " in done.stdout and "cores" in done.stdout
    assert 'missing torch; in the magnet checkout, run: pip install ".[train]"' in done.stdout


def test_check_finds_damage_and_wrong_masks(tmp_path):
    bundle = shutil.copytree(find_model("fast").bundle, tmp_path / "bündle 模型")
    assert check(bundle, mode="patch")["parity"]["frames"] == 1
    swap_file(bundle, "cpu.int8.onnx", (find_model("base").bundle / "cpu.int8.onnx").read_bytes())
    assert "does not match PyTorch" in magnet("check", bundle, status=1)
    (bundle / "reference" / "0.frame.jpg").write_bytes(b"")
    with pytest.raises(ModelError, match="0.frame.jpg is damaged"):
        check(bundle, precision="fp32")


def test_check_prints_json_whether_it_passes_or_not(tmp_path):
    found = json.loads(magnet("check", "fast", "--json"))
    assert found.items() >= (check("fast") | {"passed": True, "error": None}).items()
    assert found["machine"]["cores"] and "openvino" in found["backends"]
    arguments = ["check", str(tmp_path), "--json"]
    done = python_without([], f"from magnet.cli import main; main({arguments!r})")
    found = json.loads(done.stdout)
    assert (done.returncode, found["passed"]) == (1, False) and "no model" in found["error"]


def test_check_finds_a_fault_in_the_hosts_steps(monkeypatch):
    monkeypatch.setattr("magnet.runtime.preprocess.to_grey", lambda frame: frame[..., 2])
    with pytest.raises(ParityError, match="enhances"):
        check("fast")


@pytest.mark.parametrize("name", SHIPPED)
def test_the_manifest_traces_each_network_file(name):
    manifest = Bundle(find_model(name).bundle).manifest
    traced = manifest.provenance
    assert set(traced) == {file for file in manifest.files if file.endswith(".onnx")}
    assert {record.weights_sha256 for record in traced.values()} == {manifest.weights_sha256}
    calibrated = {file for file in traced if traced[file].calibration_images_sha256}
    assert calibrated == {"model.int8.onnx", "cpu.int8.onnx", "pipeline.onnx"}
    assert all({"magnet", "torch", "onnx"} <= set(record.tools) for record in traced.values())


SEGMENT = """
import hashlib, os
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
def watch(event, details):
    writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
    if event.startswith("socket.") or writes and "/.cache/magnet/" not in str(details[0]):
        print(event, details)
sys.dont_write_bytecode = True
sys.addaudithook(watch)
from magnet import SAMPLE, Segmenter
result = Segmenter("fast").segment(SAMPLE)
print(result.backend, result.precision, hashlib.sha256(result.probability).hexdigest())
"""


def alone(backend, home):
    """Segment in a new process with one runtime, one core and this home folder."""
    absent = sorted({"torch", "onnx", "safetensors", "openvino", "onnxruntime"} - {backend})
    # Both runtimes keep quiet by themselves under CI, which would hide a fault here.
    kept = {k: v for k, v in os.environ.items() if k != "CI" and "TELEMETRY" not in k}
    kept = {k: v for k, v in kept.items() if k not in ("MAGNET_CACHE", "XDG_CACHE_HOME")}
    done = python_without(absent, SEGMENT, env=kept | {"HOME": str(home)})
    assert done.stdout.startswith(f"{backend} int8 ") and done.stderr == "", done
    return done.stdout


@pytest.mark.parametrize("backend", RUNTIMES)
def test_runs_offline_on_one_core_and_writes_only_its_cache(backend, tmp_path):
    first = alone(backend, tmp_path)
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [path.parent for path in written] == [tmp_path / ".cache" / "magnet"] * len(written)
    assert alone(backend, tmp_path) == first
    assert alone(backend, os.devnull) == first  # a home that not even root can write to


@needs("openvino")
def test_a_damaged_cache_changes_nothing(tmp_path, monkeypatch, eye, eye_mask):
    monkeypatch.setenv("MAGNET_CACHE", str(tmp_path))
    Segmenter("fast", backend="openvino").segment(eye)
    (entry,) = tmp_path.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:20_000] + bytes(50_000) + whole[70_000:])
    np.testing.assert_array_equal(Segmenter("fast", backend="openvino").segment(eye).mask, eye_mask)


def test_a_bad_frame_leaves_the_next_unharmed(fast, eye, eye_mask):
    with pytest.raises(InputError):
        fast.segment(np.full(eye.shape, np.nan))
    assert fast.segment(np.random.default_rng(0).integers(256, size=eye.shape, dtype="u1")).flags
    np.testing.assert_array_equal(fast.segment(eye).mask, eye_mask)
