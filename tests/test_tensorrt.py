import json
from itertools import count
from pathlib import Path

import numpy as np
import onnx
import pytest
from doubles import tensorrt as double
from doubles.kernels import through_onnxruntime
from helpers import dice, magnet, needs, python_without
from onnx import numpy_helper

from magnet import BackendError, ModelError, ParityError, Segmenter
from magnet.export.tensorrt_rules import check_tensorrt_rules
from magnet.files import sealed
from magnet.model.bundle import Bundle
from magnet.model.finding import SHIPPED, find_model


@needs("tensorrt_rtx")
@pytest.mark.parametrize("name", SHIPPED)
def test_real_engines_build_from_a_bundle_without_torch(tmp_path, name):
    arguments = ["export", str(find_model(name).bundle), "-o", str(tmp_path), "--tensorrt"]
    arguments += ["--frame-size", "1000x960"] * (name == "fast")
    absent = ["torch", "tensorrt", "onnxruntime", "openvino"]
    done = python_without(absent, f"from magnet.cli import main; main({arguments!r})")
    assert done.returncode == 0, done.stderr
    bundle = Bundle(tmp_path)
    assert [record.precision for record in bundle.manifest.network_engines] == ["fp16", "int8"]
    assert bool(bundle.manifest.frame_engine) == (name == "fast")
    for record in filter(None, [*bundle.manifest.network_engines, bundle.manifest.frame_engine]):
        assert record.tensorrt.startswith("tensorrt_rtx ")
        assert record.verified == (record.gpu is not None) == (record.layers is not None)
        assert bundle.read(record.file)[1:4] == b"trt"  # a plain plan, with no wrapper


def build(folder, *more, status=0):
    options = ["--tensorrt", "--precision", "fp16", *more]
    return magnet("export", "fast", "-o", folder, *options, status=status)


@pytest.fixture
def built(gpu_double, tmp_path, monkeypatch):
    monkeypatch.setattr("magnet.export.engines._TIMED_RUNS", 1)
    build(tmp_path / "bundle")
    return tmp_path / "bundle"


def test_a_checked_engine_is_recorded_and_preferred(built, eye, eye_mask):
    (record,) = Bundle(built).manifest.engines
    assert (record.verified, record.gpu) == (True, "Double GPU (compute 8.8)")
    assert record.layers == {"fp32": 1, "fp16": 1, "int8": 2}
    assert record.parity.frames == 5
    with Segmenter(built) as segmenter:
        result = segmenter.segment(eye)
    assert (result.backend, result.device, result.precision) == ("tensorrt", "cuda:0", "fp16")
    assert dice(result.mask, eye_mask) > 0.98


def test_buffers_are_allocated_once_and_lanes_overlap_under_graphs(built, gpu_double, eye):
    driver = gpu_double.driver
    with Segmenter(built, mode="patch", stride=192, batch=20, diameter=768) as segmenter:
        allocated, driver.launches, driver.most_busy_streams = driver.allocations, 0, 0
        expected = segmenter.segment(eye).probability
        assert (driver.allocations, driver.launches, driver.most_busy_streams) == (allocated, 3, 2)
    driver.capturable = False
    with Segmenter(built, mode="patch", stride=192, batch=20, diameter=768) as segmenter:
        np.testing.assert_array_equal(segmenter.segment(eye).probability, expected)


def test_an_engine_for_the_cameras_size_takes_whole_frames(built, fast, eye):
    build(built, "--frame-size", "706x606")
    assert Bundle(built).manifest.frame_engine.parity.dice >= 0.97
    with Segmenter(built) as segmenter:
        whole, other = segmenter.segment(eye[100:]), segmenter.segment(eye)
    assert "device" in whole.milliseconds and "device" not in other.milliseconds
    assert dice(whole.mask, fast.segment(eye[100:]).mask) > 0.97 and whole.flags == ()
    assert np.sum(whole.mask != (whole.probability > segmenter.spec.threshold)) < 50
    with Segmenter(built, diameter=512) as segmenter:
        assert "device" not in segmenter.segment(eye[100:]).milliseconds


def test_a_segmenter_that_is_dropped_frees_the_gpu(built, gpu_double):
    segmenter = Segmenter(built)
    assert gpu_double.driver.leaks()
    del segmenter
    assert not gpu_double.driver.leaks()


def test_a_rebuild_reuses_the_timing_cache(built, gpu_double):
    build(built)
    assert gpu_double.caches == [b"", b"timings"]


def test_a_mismatch_is_named_before_deserialising(built, gpu_double, monkeypatch):
    loads, gpu_double.driver.gpu_name = gpu_double.loads, b"Orin"
    with pytest.raises(ModelError, match=r"for Double GPU.* this is Orin.*magnet export"):
        Segmenter(built)
    monkeypatch.setattr(double, "__version__", "11.4.0")
    with pytest.raises(ModelError, match=r"10\.3\.0, and this is .*11\.4\.0.*--tensorrt"):
        Segmenter(built)
    assert gpu_double.loads == loads


def test_an_unverified_engine_is_verified_before_it_serves(built, gpu_double):
    manifest = json.loads((built / "manifest.json").read_text())
    manifest["engines"][0].update(verified=False, gpu=None)
    (built / "manifest.json").write_text(json.dumps(sealed(manifest)))
    Segmenter(built).close()
    gpu_double.compute = through_onnxruntime(gpu_double.driver, lambda logits: logits + 1)
    with pytest.raises(ParityError, match="model.fp16.engine"):
        Segmenter(built)


def test_an_engine_with_two_output_channels_is_refused(built, gpu_double, eye):
    gpu_double.channels = 2
    with Segmenter(built) as segmenter, pytest.raises(ModelError, match="one output channel"):
        segmenter.segment(eye)


def test_export_fills_its_folder_in_place_or_leaves_it_as_it_was(built, monkeypatch):
    """A mount point cannot be renamed, and its parent may be read-only or another disk."""
    (built / "lost+found").mkdir()
    identity, rename, moves = built.stat().st_ino, Path.rename, count()
    build(built)
    assert built.stat().st_ino == identity and (built / "lost+found").is_dir()

    def failing_once(path, target):
        assert built in path.parents and built in target.parents
        if next(moves) == 30:
            raise OSError("the disk went away")
        return rename(path, target)

    before = {path: path.is_file() and path.read_bytes() for path in built.rglob("*")}
    monkeypatch.setattr(Path, "rename", failing_once)
    assert "went away" in build(built, "--pin-precision", "fp16", status=1)
    assert {path: path.is_file() and path.read_bytes() for path in built.rglob("*")} == before


def test_output_that_is_not_finite_raises(built, gpu_double, eye):
    gpu_double.compute = through_onnxruntime(gpu_double.driver, lambda logits: logits * np.nan)
    with Segmenter(built, diameter=128) as segmenter, pytest.raises(BackendError, match="finite"):
        segmenter.segment(eye)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda logits: logits * np.nan if logits.max() < 0 else logits,  # only on flat frames
        lambda logits: logits * (np.arange(len(logits)) == 0)[:, None, None, None],
    ],
)
def test_a_wrong_engine_leaves_nothing(gpu_double, tmp_path, spoil):
    gpu_double.compute = through_onnxruntime(gpu_double.driver, spoil)
    assert "does not match PyTorch" in build(tmp_path / "bundle", status=1)
    assert not list(tmp_path.iterdir())


def test_no_engine_and_no_tensorrt_say_what_to_do(tmp_path):
    with pytest.raises(BackendError, match="--tensorrt"):
        Segmenter(backend="tensorrt")
    code = f"from magnet.cli import main; main(['export', '-o', {str(tmp_path)!r}, '--tensorrt'])"
    assert 'pip install ".[tensorrt]"' in python_without(["tensorrt", "tensorrt_rtx"], code).stderr


def int8_graph():
    return onnx.load(find_model("fast").bundle / "model.int8.onnx")


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("stem.0/Relu/zero", np.int8(3), "zero point must be 0"),
        ("stem.0/Relu/zero", np.uint8(0), "signed INT8"),
        ("stem.0/Relu/scale", np.float32(0), "positive constant"),
        ("stem.0/Relu/scale", np.ones(24, np.float32), "one scale"),
    ],
)
def test_our_check_rejects_bad_parameters(name, value, message):
    model = int8_graph()
    check_tensorrt_rules(model)
    constant = next(item for item in model.graph.initializer if item.name == name)
    constant.CopyFrom(numpy_helper.from_array(np.asarray(value), name))
    with pytest.raises(ModelError, match=message):
        check_tensorrt_rules(model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights, conv: setattr(weights.attribute[0], "i", 1), "axis 1"),
        (lambda weights, conv: setattr(conv, "op_type", "ConvTranspose"), "axis 0"),
        (lambda weights, conv: conv.input.__setitem__(2, conv.input[1]), "bias must be float"),
        (lambda weights, conv: weights.input.pop(), "signed INT8"),
    ],
)
def test_our_check_rejects_bad_convolutions(change, message):
    model = int8_graph()
    nodes = {node.output[0]: node for node in model.graph.node}
    change(nodes["head.weight/dq"], nodes["head/Conv"])
    with pytest.raises(ModelError, match=message):
        check_tensorrt_rules(model)


@needs("onnxruntime")
def test_onnxruntime_never_falls_to_the_cpu(monkeypatch):
    from doubles.cpu_for_cuda import OrtDouble, fake_onnxruntime_cuda

    fake_onnxruntime_cuda(monkeypatch)
    monkeypatch.setattr(OrtDouble, "loads_cuda", False)
    with pytest.raises(BackendError, match="did not load"):
        Segmenter("fast", backend="onnxruntime", device="cuda")
