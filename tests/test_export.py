import copy
import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from helpers import RUNTIMES, dice, from_git, magnet, report
from safetensors.torch import save

from magnet import ParityError, Segmenter
from magnet.export.checks import check_pipeline
from magnet.export.networks import NetworkMaker
from magnet.export.tracing import trace
from magnet.files import sha256
from magnet.io.images import read_image, write_image
from magnet.model.artifacts import GPU_PIPELINE
from magnet.model.bundle import Bundle
from magnet.model.finding import PACKAGE, find_model
from magnet.model.parity import compare
from magnet.model.references import Reference
from magnet.network.frame.pipeline import FramePipeline
from magnet.network.weights import load_network, read_tensors, write_tensors
from magnet.runtime.backends.graphs import installed_runtimes, open_graph


def weights_at(path, change=lambda tensors: None):
    """Release 0.3.0's `fast`, a small MAG-Net, at a diameter that keeps an export short."""
    path.write_bytes(from_git("show", "b6456e2:magnet/weights/fast.safetensors"))
    tensors, spec = read_tensors(path)
    tensors = {name: tensor.clone() for name, tensor in tensors.items()}
    change(tensors)
    write_tensors(
        path, tensors, replace(spec, preprocessing=replace(spec.preprocessing, diameter=448))
    )
    return path


@pytest.fixture(scope="module", autouse=True)
def trace_each_network_once():
    """Tracing is most of an export's time, and several tests export the same tensors."""
    traces = {}

    def remembering(network, config):
        key = sha256(save({name: t.contiguous() for name, t in network.state_dict().items()}))
        if key not in traces:
            traces[key] = trace(network, config)
        return copy.deepcopy(traces[key])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("magnet.export.networks.trace", remembering)
        yield


@pytest.fixture(scope="module")
def exported(tmp_path_factory, eye):
    folder = tmp_path_factory.mktemp("export")
    for turns in range(4):
        write_image(folder / "calib" / f"Jane Doe {turns}.png", np.rot90(eye[:-2], turns))
    write_image(folder / "reference" / "chosen.png", eye[100:])
    options = ["--calib", folder / "calib", "--reference", folder / "reference"]
    options += ["--pin-precision", "fp32", "--threshold", 0.4]
    magnet("export", weights_at(folder / "w.safetensors"), "-o", folder / "bundle", *options)
    return folder


def test_every_file_was_checked_within_tolerance(exported):
    rows = json.loads((exported / "bundle" / "manifest.json").read_text())["parity"]
    rows = {row["file"]: row for row in rows}
    assert set(rows) == {path.name for path in exported.glob("bundle/*.onnx")}
    assert min(rows["pipeline.onnx"]["dice"], rows["pipeline.fp16.onnx"]["dice"]) >= 0.97
    assert rows["model.fp32.onnx"]["max_error"] < 1e-4
    assert rows["model.fp16.onnx"]["max_error"] > 1e-4  # it was really rounded
    assert rows["model.fp16.onnx"]["dice"] >= 0.998
    assert min(rows["model.int8.onnx"]["dice"], rows["cpu.int8.onnx"]["dice"]) >= 0.98


def test_the_bundle_runs_with_its_own_spec_and_pin(exported, eye):
    expected = Segmenter(exported / "w.safetensors", device="cpu", threshold=0.4).segment(eye).mask
    with Segmenter(exported / "bundle") as pinned:
        assert (pinned.precision, pinned.diameter) == ("fp32", 448)
        assert dice(pinned.segment(eye).mask, expected) > 0.999
    with Segmenter(exported / "bundle", precision="int8") as named:
        assert dice(named.segment(eye).mask, expected) > 0.98


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_pipeline_file_follows_its_torch_module(exported, eye, runtime):
    """The network magnifies ties in rounding; test_frame_pipeline.py holds the steps closer."""
    network, spec = load_network(exported / "w.safetensors")
    module = FramePipeline(network, replace(spec, threshold=0.4)).eval()
    graph = open_graph(runtime, exported / "bundle" / "pipeline.onnx", "fp32", 2)
    for frame in (eye.copy(), eye[100:].copy(), np.pad(eye, ((0, 0), (90, 20), (0, 0)))):
        with torch.no_grad():
            expected_mask, expected_flags, *_ = module(torch.from_numpy(frame))
        mask, flags = graph.outputs(frame)
        assert dice(mask > 0, expected_mask.numpy() > 0) > 0.997
        np.testing.assert_array_equal(flags, expected_flags)


def test_a_wrong_gpu_pipeline_would_be_caught(exported):
    bundle = exported / "bundle"
    pipeline, network = (onnx.load(bundle / f"{n}.onnx") for n in ("pipeline.fp16", "model.fp32"))
    head = next(item for item in pipeline.graph.initializer if "head.weight" in item.name)
    head.raw_data = (onnx.numpy_helper.to_array(head) * np.float16(-1)).tobytes()
    with pytest.raises(ParityError, match="pipeline.fp16.onnx"):
        check_pipeline(GPU_PIPELINE, pipeline, network, Bundle(bundle).spec)


def test_bench_holds_a_users_bundle_to_the_photographs_it_is_given(exported, tmp_path):
    options = ["--images", exported / "calib", "--count", 2, "--seconds", 0.01, "--mode", "dense"]
    options += ["--backend", installed_runtimes()[0], "--precision", "int8", "-o", tmp_path]
    weights = ["--weights", exported / "w.safetensors"]
    for more, truth in (([], "the bundle's FP32 network"), (weights, "PyTorch")):
        magnet("bench", exported / "bundle", *options, *more)
        parity = report(tmp_path)["rows"][0]["parity"]
        assert (parity["against"], parity["frames"]) == (truth, 2)
        assert parity["worst"]["photograph"].startswith("Jane Doe")
    wrong = magnet("bench", exported / "bundle", *options, "--weights", "fast", status=2)
    assert "was not exported from fast" in wrong


def test_only_reference_photographs_enter_the_bundle(exported):
    bundle = exported / "bundle"
    names = [reference.name for reference in Bundle(bundle).references()]
    assert [name for name in names if "sample" not in name] == ["black", "white", "chosen.png"]
    assert (704, 706, 3) not in {read_image(p).shape for p in bundle.glob("reference/*")}
    for file in filter(lambda path: path.is_file(), bundle.rglob("*")):
        for private in ("Jane Doe", str(exported), str(PACKAGE)):
            assert private.encode() not in file.read_bytes()


def test_a_shipped_model_needs_no_photographs(tmp_path, eye, eye_mask):
    magnet("export", "fast", "-o", tmp_path / "bundle", "--precision", "int8")
    assert dice(Segmenter(tmp_path / "bundle").segment(eye).mask, eye_mask) > 0.999


def test_other_weights_do(tmp_path):
    weights = weights_at(tmp_path / "w.safetensors")
    assert "--calib" in magnet("export", weights, "-o", tmp_path / "bundle", status=2)


def test_bad_calibration_leaves_no_bundle(tmp_path):
    write_image(tmp_path / "calib" / "black.png", np.zeros((500, 500), np.uint8))
    options = ["-o", tmp_path / "bundle", "--precision", "int8", "--calib", tmp_path / "calib"]
    output = magnet("export", weights_at(tmp_path / "w.safetensors"), *options, status=1)
    assert "does not match PyTorch" in output
    assert {path.name for path in tmp_path.iterdir()} == {"calib", "w.safetensors"}


def inflate(tensors):
    """The same function, through one very large tensor."""
    for key in ("weight", "bias"):
        tensors[f"bottleneck.0.1.{key}"] *= 8000
    tensors["bottleneck.1.0.weight"] /= 8000


def test_near_overflow_the_gpus_int8_keeps_fp32_for_the_rest(exported, tmp_path):
    network, spec = load_network(weights_at(tmp_path / "w.safetensors", inflate))
    bundle = Bundle(exported / "bundle")
    images = [next(bundle.references()).image]
    graph = NetworkMaker(network, spec, images, print).gpu_int8(bundle.manifest.calibration).graph
    types = {item.data_type for item in graph.initializer}
    assert onnx.TensorProto.INT8 in types and onnx.TensorProto.FLOAT16 not in types


def test_fp16_near_overflow_leaves_no_bundle(tmp_path):
    weights = weights_at(tmp_path / "w.safetensors", inflate)
    output = magnet("export", weights, "-o", tmp_path / "bundle", "--precision", "fp16", status=1)
    assert "bottleneck.0" in output and "within 4x of overflow" in output
    assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize("is_a_bundle", [False, True])
@pytest.mark.parametrize(
    "add",
    [
        lambda path: path.write_text("mine"),
        lambda path: path.mkdir(),
        lambda path: path.symlink_to(PACKAGE / "sample"),
        lambda path: path.symlink_to("nowhere"),
    ],
    ids=["file", "empty folder", "link to a folder", "broken link"],
)
def test_a_folder_with_anything_else_is_left_alone(tmp_path, add, is_a_bundle):
    if is_a_bundle:
        shutil.copytree(find_model("fast").bundle, tmp_path, dirs_exist_ok=True)
    add(tmp_path / "notes")
    before = {path: path.lstat().st_ino for path in tmp_path.iterdir()}
    output = magnet("export", "-o", tmp_path, status=2)
    assert "notes is no part of a bundle" in output and "running PyTorch" not in output
    assert {path: path.lstat().st_ino for path in tmp_path.iterdir()} == before
    assert not (tmp_path / "notes").is_file() or (tmp_path / "notes").read_text() == "mine"


def test_so_is_a_bundle_with_an_edited_file(tmp_path):
    shutil.copytree(find_model("fast").bundle, tmp_path, dirs_exist_ok=True)
    (tmp_path / "reference" / "0.frame.jpg").write_text("mine")
    assert "0.frame.jpg" in magnet("export", "-o", tmp_path, status=2)


def test_parity_fails_on_nothing_on_nan_and_on_one_bad_frame():
    def echo(item):
        return item.image

    ones = np.ones((8, 8), np.float32)
    good, bad = Reference("good", 20 * ones, ones), Reference("bad", 20 * ones, 0 * ones)
    assert compare(echo, [good], "fp32", 0.5).failure is None
    assert "nothing" in compare(echo, [], "int8", 0.5).failure
    assert "not finite" in compare(lambda item: item.image * np.nan, [good], "int8", 0.5).failure
    assert "bad" in compare(echo, [good] * 99 + [bad], "int8", 0.5).failure
