"""Whatever decides a result is checked."""

import json
import re
import shutil

import numpy as np
import onnx
import pytest
from helpers import RUNTIMES, magnet, read_grey, records, swap_file

from magnet import SAMPLE, ModelError, ParityError, Segmenter, UsageError, check
from magnet.model.finding import find_model
from magnet.model.gate import GATE
from magnet.network.gate import load_gate
from magnet.network.weights import read_tensors, write_tensors
from magnet.runtime.gate import RetinaGate


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(find_model("fast").bundle, tmp_path / "bundle")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:500_000] + bytes(65536) + data[565_536:],
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        lambda data: re.sub(rb'(threshold\\": 0\.)\d', rb"\g<1>1", data),
        lambda data: data.replace(b'\\"sha256', b'\\"sha257'),
        lambda data: data.replace(b'version\\": 4', b'version\\": 2'),
    ],
)
def test_damaged_weights_are_refused(tmp_path, damage):
    (tmp_path / "a.safetensors").write_bytes(damage(find_model("fast").weights.read_bytes()))
    with pytest.raises(ModelError, match="a.safetensors is damaged"):
        Segmenter(tmp_path / "a.safetensors")


def test_writing_weights_again_gives_the_same_bytes(tmp_path):
    write_tensors(tmp_path / "a.safetensors", *read_tensors(find_model("fast").weights))
    assert (tmp_path / "a.safetensors").read_bytes() == find_model("fast").weights.read_bytes()


@pytest.mark.parametrize(
    "edit",
    [
        lambda manifest: manifest["spec"].update(threshold=0.3),
        lambda manifest: manifest["spec"]["preprocessing"].update(gamma=1.3),
        lambda manifest: manifest["pin"].update(precision="fp32"),
        lambda manifest: manifest["references"].pop(),
        lambda manifest: manifest.pop("sha256"),
    ],
)
def test_an_edited_manifest_is_refused(bundle, edit):
    manifest = json.loads((bundle / "manifest.json").read_text())
    (bundle / "manifest.json").write_text(json.dumps(manifest, sort_keys=True, indent=4))
    Segmenter(bundle).close()  # its layout is free
    edit(manifest)
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    assert "--threshold" in magnet("check", bundle, status=1)
    with pytest.raises(ModelError, match="damaged or edited"):
        Segmenter(bundle)


def test_a_threshold_is_an_option_and_is_recorded(tmp_path, fast):
    probability = fast.segment(SAMPLE).probability
    for threshold in (0.2, 0.8):
        magnet("segment", "--sample", "-o", tmp_path, "--model", "fast", "--threshold", threshold)
        (record,) = records(tmp_path)
        assert record["threshold"] == threshold
        assert np.sum((read_grey(tmp_path / record["mask"]) > 0) != (probability > threshold)) < 5


@pytest.mark.parametrize("threshold", [0, 1, 50, float("nan"), "0.5"])
def test_a_threshold_is_a_probability(threshold):
    with pytest.raises(UsageError, match="threshold"):
        Segmenter("fast", threshold=threshold)


@pytest.mark.parametrize(("suffix", "use"), [(".onnx", Segmenter), (".safetensors", load_gate)])
def test_an_altered_gate_is_refused(tmp_path, monkeypatch, suffix, use):
    for path in GATE.parent.glob("gate.*"):
        shutil.copy(path, tmp_path)
    monkeypatch.setattr("magnet.model.gate.GATE", tmp_path / "gate")
    data = GATE.with_suffix(suffix).read_bytes()
    (tmp_path / f"gate{suffix}").write_bytes(data[:90_000] + bytes(4) + data[90_004:])
    for call in (use, check):
        with pytest.raises(ModelError, match="retina gate"):
            call()


@pytest.mark.parametrize(("score", "words"), [(1, "chessboard"), (-1, "sample")])
def test_the_self_test_needs_both_of_the_gates_answers(monkeypatch, score, words):
    monkeypatch.setattr(RetinaGate, "score", lambda gate, image: score)
    with pytest.raises(ParityError, match=words):
        check("fast")


@pytest.mark.parametrize("mode", ["dense", "patch"])
@pytest.mark.parametrize("backend", RUNTIMES)
def test_a_second_output_channel_is_refused(bundle, backend, mode, eye):
    text = """<ir_version: 8, opset_import: ["" : 17]>
    two (float[N, 1, H, W] image) => (float[N, 2, H, W] logits)
    { logits = Concat <axis = 1> (image, image) }"""
    swap_file(bundle, "model.fp32.onnx", onnx.parser.parse_model(text).SerializeToString())
    with pytest.raises(ModelError, match="one output channel"):
        Segmenter(bundle, backend=backend, precision="fp32", device="cpu", mode=mode).segment(eye)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("colleague.pt", "PyTorch pickle.*model.safetensors"),
        ("net.onnx", "bare network"),
        ("bundle/model.fp32.onnx", "name its folder"),
        ("notes.txt", "another kind"),
    ],
)
def test_a_file_that_is_no_model_is_told_for_what_it_is(bundle, name, words):
    (bundle.parent / name).touch()
    with pytest.raises(ModelError, match=words):
        Segmenter(bundle.parent / name)
    assert name in magnet("export", bundle.parent / name, "-o", bundle.parent / "out", status=1)
