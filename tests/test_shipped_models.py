import json
import shutil

import numpy as np
import onnx
import pytest
from helpers import RUNTIMES, dice, magnet, report

from magnet import SAMPLE, ModelError, Segmenter
from magnet.export.calibration import TABLES
from magnet.files import sha256
from magnet.io.datasets import open_dataset
from magnet.model.bundle import Bundle
from magnet.model.finding import SHIPPED, find_model
from magnet.network.weights import read_tensors


@pytest.fixture(scope="module", params=SHIPPED)
def pytorch(request):
    with Segmenter(request.param, backend="torch", device="cpu") as segmenter:
        return request.param, segmenter.segment(SAMPLE)


@pytest.mark.parametrize("backend", RUNTIMES)
def test_the_bundle_agrees_with_its_safetensors(pytorch, backend):
    name, expected = pytorch
    files = find_model(name)
    assert Bundle(files.bundle).manifest.weights_sha256 == sha256(files.weights.read_bytes())
    assert Bundle(files.bundle).spec == read_tensors(files.weights)[1]
    with Segmenter(name, backend=backend, device="cpu", precision="fp32") as fp32:
        assert np.abs(fp32.segment(SAMPLE).probability - expected.probability).max() < 1e-4
    with Segmenter(name, backend=backend, device="cpu", precision="int8") as int8:
        assert 0.98 <= dice(int8.segment(SAMPLE).mask, expected.mask) < 1


@pytest.mark.parametrize("name", SHIPPED)
def test_the_files_have_the_types_that_their_names_promise(name):
    def constants(file):
        graph = onnx.load(find_model(name).bundle / file).graph
        return {item.name: onnx.numpy_helper.to_array(item) for item in graph.initializer}

    assert constants("model.fp16.onnx")["head.weight/fp16"].dtype == np.float16
    int8 = constants("model.int8.onnx")
    zeros = [value for key, value in int8.items() if key.endswith("/zero")]
    assert len(zeros) > {"base": 50, "fast": 20}[name]
    assert all(value.dtype == np.int8 and not value.any() for value in zeros)
    for weights, limit in ((int8, 127), (constants("cpu.int8.onnx"), 63)):
        assert max(np.abs(v).max() for v in weights.values() if v.dtype == np.int8) == limit


@pytest.mark.parametrize("name", SHIPPED)
def test_calibration_saw_only_training_photographs(data, name):
    allowed = {
        sha256(sample.image.read_bytes())
        for folder in ("CHASE_DB1", "FIVES", "HRF")
        for sample in open_dataset(data / folder).part("train")
    }
    used = set(json.loads((TABLES / f"{name}.json").read_text())["images_sha256"])
    assert used and used <= allowed


@pytest.mark.parametrize(
    ("name", "folder", "split", "count", "floor"),
    [
        ("base", "CHASE_DB1", "test", 8, 0.815),
        ("base", "HRF", "test", 30, 0.80),
        ("base", "RefinedIDRiD", "test", 10, 0.785),
        ("base", "STARE", "all", 20, 0.815),
        ("fast", "CHASE_DB1", "test", 8, 0.805),
        ("fast", "HRF", "test", 30, 0.76),
        ("fast", "RefinedIDRiD", "test", 10, 0.775),
        ("fast", "STARE", "all", 20, 0.815),
    ],
)
def test_dice_floors(data, tmp_path, name, folder, split, count, floor):
    magnet("eval", data / folder, "-o", tmp_path, "--model", name, "--split", split)
    assert len(report(tmp_path)["images"]) == count
    assert report(tmp_path)["dice"] >= floor
    flags = [flag for row in report(tmp_path)["images"] for flag in row["flags"]]
    assert set(flags) <= {"not_retina"} and len(flags) <= count / 20


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("cpu.int8.onnx", lambda data: data[:-1], "cpu.int8.onnx is damaged"),
        ("manifest.json", lambda data: data[:200], "manifest.json is damaged"),
        ("manifest.json", lambda data: data.replace(b'"gamma"', b'"g"'), "spec is damaged"),
        ("manifest.json", lambda data: data.replace(b'n": 3,', b'n": 99,', 1), "upgrade magnet"),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused_by_name(tmp_path, file, damage, message):
    bundle = shutil.copytree(find_model("fast").bundle, tmp_path / "bundle")
    (bundle / file).write_bytes(damage((bundle / file).read_bytes()))
    with pytest.raises(ModelError, match=message):
        Segmenter(bundle)


def test_truncated_weights_are_refused_by_name(tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(find_model("fast").weights.read_bytes()[:-100])
    with pytest.raises(ModelError, match="cut.safetensors"):
        Segmenter(tmp_path / "cut.safetensors")
