"""Which engines are kept and chosen, and what TensorRT's failures lead to."""

import json
import warnings
from contextlib import closing

import numpy as np
import pytest
from doubles.kernels import through_onnxruntime
from helpers import magnet

from magnet import BackendError, MagnetWarning, Segmenter
from magnet.export.building import build_plan
from magnet.files import sealed
from magnet.model.bundle import Bundle
from magnet.model.manifest import Pin
from magnet.runtime.backends.survey import survey
from magnet.runtime.backends.tensorrt import fastest_first, timing
from magnet.runtime.backends.tensorrt.api import TensorRT
from magnet.runtime.backends.tensorrt.cuda import Gpu
from magnet.runtime.preprocess import prepare
from magnet.runtime.trials import sample_frame

SIZE = (480, 400)
FRAMES = ("--frame-size", "480x400")
FP16 = ("--precision", "fp16")


def build(folder, *options, source="fast", status=0):
    return magnet("export", source, "-o", folder, "--tensorrt", *options, status=status)


def engines_in(folder):
    """On which the manifest and the disk must agree."""
    bundle = Bundle(folder)
    bundle.check_files()
    files = {record.file for record in bundle.manifest.engines}
    assert files == {artifact.file for artifact in bundle.manifest.artifacts if artifact.is_engine}
    assert files == {path.name for path in folder.glob("*.engine")}
    return files


def edit_engine(folder, file, *without, **changes):
    manifest = json.loads((folder / "manifest.json").read_text())
    (record,) = [record for record in manifest["engines"] if record["file"] == file]
    record.update(changes)
    for key in without:
        del record[key]
    (folder / "manifest.json").write_text(json.dumps(sealed(manifest)))


def way_taken(folder, **options):
    """The precision, and whether the engine for whole frames ran."""
    with Segmenter(folder, **options) as segmenter:
        result = segmenter.segment(sample_frame(SIZE))
    return result.precision, "device" in result.milliseconds


def test_when_cuda_cannot_start_the_cause_is_given_and_auto_moves_on(gpu_double, tmp_path):
    build(tmp_path / "built", *FP16)
    assert survey()["tensorrt"] == "usable"
    gpu_double.cuda_starts = False
    cause = "initialization failure with error: 35"
    assert cause in survey()["tensorrt"]
    assert cause in build(tmp_path / "other", status=1)
    with pytest.raises(BackendError, match=f"{cause}.*CUDA 12"):
        Segmenter(tmp_path / "built", backend="tensorrt")
    with closing(Gpu(0)) as gpu, gpu.current(), pytest.raises(BackendError, match=cause):
        build_plan(TensorRT(), b"", "image", [], b"")
    with Segmenter(tmp_path / "built") as segmenter:
        assert segmenter.device == "cpu"


def test_a_slower_engine_for_whole_frames_is_recorded_and_not_loaded(
    gpu_double, tmp_path, monkeypatch
):
    timed = []

    def spy(frame, preprocessing):
        timed.append(frame)
        return prepare(frame, preprocessing)

    monkeypatch.setattr(timing, "prepare", spy)
    gpu_double.milliseconds["frame"] = 5
    assert "5.00, against 2.00 by the host's steps" in build(tmp_path, *FP16, *FRAMES)
    np.testing.assert_array_equal(timed, [sample_frame(SIZE)] * 2)  # a warm-up, and one run
    record = Bundle(tmp_path).manifest.frame_engine
    assert (record.milliseconds, record.host_milliseconds) == pytest.approx((5, 2))

    gpu_double.loads = 0
    assert way_taken(tmp_path) == ("fp16", False)
    assert (gpu_double.loads, len(timed)) == (1, 2)


def test_auto_takes_the_precision_with_the_fastest_frame(gpu_double, tmp_path):
    gpu_double.milliseconds = {"frame": 1, "fp16": 4, "int8": 2}
    build(tmp_path, *FRAMES)
    assert way_taken(tmp_path) == ("fp16", True)
    # The host's steps now take 6 ms, so a frame takes 10 ms in FP16 and 8 ms in INT8.
    for whole, first in [(7, "fp16"), (9, "int8"), (11, "int8")]:
        edit_engine(tmp_path, "pipeline.engine", milliseconds=whole, host_milliseconds=10)
        assert fastest_first(Bundle(tmp_path))[0] == first
    assert way_taken(tmp_path) == ("int8", False)


def test_an_engine_for_whole_frames_without_its_figures_is_timed_at_load(gpu_double, tmp_path):
    build(tmp_path, *FP16, *FRAMES)
    edit_engine(tmp_path, "pipeline.engine", "host_milliseconds")
    assert way_taken(tmp_path) == ("fp16", True)
    gpu_double.milliseconds["frame"] = 5
    assert way_taken(tmp_path) == ("fp16", False)
    edit_engine(tmp_path, "pipeline.engine", verified=False, gpu=None, milliseconds=None)
    assert way_taken(tmp_path) == ("fp16", False)


def test_rtx_compiles_a_shape_once_and_captures_those_kernels(rtx_double, tmp_path, eye):
    with warnings.catch_warnings():
        warnings.simplefilter("error", MagnetWarning)
        build(tmp_path, *FP16)
        rtx_double.compiled.clear()
        rtx_double.driver.launches = 0
        with Segmenter(tmp_path, mode="patch", stride=192, batch=20, diameter=768) as segmenter:
            segmenter.segment(eye)  # on both lanes
    assert rtx_double.compiled == [(8, 1, 192, 192)]
    assert rtx_double.driver.launches == 3


def test_a_capture_that_fails_is_reported_with_its_cause(rtx_double, tmp_path, photo):
    def segment():
        with Segmenter(tmp_path, diameter=128) as segmenter:
            return segmenter.segment(photo).probability

    build(tmp_path, *FP16)
    expected = segment()
    rtx_double.captures = False
    with pytest.warns(MagnetWarning, match="without a CUDA graph.*not permitted in a capture"):
        np.testing.assert_array_equal(segment(), expected)
    rtx_double.rtx_can_capture = False
    with pytest.warns(MagnetWarning, match="RTX reports"):
        np.testing.assert_array_equal(segment(), expected)


def test_engines_that_fail_to_build_leave_the_one_that_passed(gpu_double, tmp_path):
    gpu_double.unbuildable = ("int8", "frame")
    pin = ("--pin-backend", "tensorrt", "--pin-precision", "int8")
    output = build(tmp_path, *FRAMES, *pin, status=1)
    for file in ("model.int8.engine", "pipeline.engine"):
        assert f"{file}: TensorRT failed building the engine: Could not find" in output
    assert "the pin is not changed" in output and "harmless" not in output
    assert "ms a frame" in output
    assert engines_in(tmp_path) == {"model.fp16.engine"}
    assert Bundle(tmp_path).manifest.pin == Pin()
    assert way_taken(tmp_path) == ("fp16", False)


def test_a_failed_check_takes_out_the_old_engine_and_the_one_that_needs_it(gpu_double, tmp_path):
    build(tmp_path, *FP16, *FRAMES, "--pin-precision", "fp16")
    right = gpu_double.compute
    wrong = through_onnxruntime(gpu_double.driver, lambda logits: logits + 1)
    gpu_double.compute = lambda graph: (right if b"QuantizeLinear" in graph else wrong)(graph)
    output = build(tmp_path, source=tmp_path, status=1)
    assert "does not match PyTorch" in output and "pipeline.engine: not built" in output
    assert "stays pinned to fp16" in output
    assert engines_in(tmp_path) == {"model.int8.engine"}
    assert Bundle(tmp_path).manifest.pin.precision == "fp16"

    before = Bundle(tmp_path).checksum
    gpu_double.unbuildable = ("fp16", "int8")
    output = build(tmp_path, source=tmp_path, status=1)
    assert "model.fp16.engine: " in output and "model.int8.engine: " in output
    assert (Bundle(tmp_path).checksum, engines_in(tmp_path)) == (before, {"model.int8.engine"})
