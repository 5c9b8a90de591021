import os

import cv2
import numpy as np
import pytest
from helpers import dice, needs, python_without

from magnet import SAMPLE, BackendError, InputError, ModelError, Segmenter, UsageError


def test_the_default_is_base_in_int8():
    with Segmenter() as segmenter:
        result = segmenter.segment(SAMPLE)
    assert (segmenter.spec.name, result.precision, result.flags) == ("base", "int8", ())
    assert (result.mask.dtype, result.mask.shape) == (bool, (1411, 1411))
    assert 0.05 < result.mask.sum() / result.fov.sum() < 0.15


def test_mask_probability_and_fov_agree(fast, eye):
    result = fast.segment(eye)
    assert result.probability.dtype == np.float32
    assert np.sum(result.mask != (result.probability > fast.spec.threshold)) < 3
    assert not result.probability[~result.fov].any()
    assert result.scale * result.fov_diameter == pytest.approx(fast.diameter, rel=0.02)


@pytest.mark.parametrize("side", [520, 1000, 3000])
def test_resolution_does_not_decide_the_mask(fast, side):
    frame, expected = cv2.imread(str(SAMPLE)), fast.segment(SAMPLE).mask
    method = cv2.INTER_AREA if side < len(frame) else cv2.INTER_CUBIC
    result = fast.segment(cv2.resize(frame, (side, side), interpolation=method), order="bgr")
    assert result.mask.shape == (side, side)
    assert (
        dice(cv2.resize(result.probability, expected.shape) > fast.spec.threshold, expected) > 0.9
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda eye: eye / 255,
        lambda eye: eye.astype(np.uint16) * 257,
        lambda eye: eye.astype(np.uint16) * 16,
        lambda eye: np.dstack([eye, np.full(eye.shape[:2], 255, np.uint8)]),
        lambda eye: np.asfortranarray(eye),
        lambda eye: eye.repeat(2, 1)[:, ::2],
    ],
)
def test_every_form_of_an_array_gives_one_mask(fast, eye, eye_mask, convert):
    np.testing.assert_array_equal(fast.segment(convert(eye)).mask, eye_mask)


def test_bgr_and_grey(fast, eye, eye_mask):
    np.testing.assert_array_equal(fast.segment(eye[..., ::-1], order="bgr").mask, eye_mask)
    assert dice(fast.segment(cv2.cvtColor(eye, cv2.COLOR_RGB2GRAY)).mask, eye_mask) > 0.9


@pytest.mark.parametrize(
    ("photograph", "message"),
    [
        (np.full((9, 9, 3), 200.0), "from 200 to 200; expected 0 to 1"),
        (np.full((9, 9, 3), np.nan), "expected 0 to 1"),
        (np.zeros((9, 9, 3), np.int64), "int64"),
        (np.zeros((3, 9, 9), np.uint8), "channels last"),
        (np.zeros((0, 9, 3), np.uint8), "shape"),
        (None, "NoneType"),
        ("missing.jpg", "missing.jpg"),
    ],
)
def test_bad_photographs_say_what_is_wrong(fast, photograph, message):
    with pytest.raises(InputError, match=message):
        fast.segment(photograph)


def test_a_known_fov_bounds_the_mask(fast, eye, eye_mask):
    fov = fast.segment(eye).fov.copy()
    fov[:150] = False
    result = fast.segment(eye, fov=fov * np.uint8(255))
    np.testing.assert_array_equal(result.fov, fov)
    assert dice(result.mask, eye_mask & fov) > 0.9
    with pytest.raises(InputError, match="fov has shape"):
        fast.segment(eye, fov=fov[1:])


@pytest.mark.parametrize("shape", [(1, 1), (30, 20), (3, 900), (600, 600)])
@pytest.mark.parametrize("level", [0, 255])
def test_flat_frames_are_flagged_and_empty(fast, shape, level):
    result = fast.segment(np.full(shape, level, np.uint8))
    assert result.mask.shape == shape
    assert not result.mask.any()
    assert "no_vessels" in result.flags


def test_small_and_dark_photographs_are_segmented_and_flagged(fast, eye):
    small = fast.segment(cv2.resize(eye, (380, 380), interpolation=cv2.INTER_AREA))
    assert small.flags == ("low_resolution",)
    assert small.mask.mean() > 0.03
    assert "too_dark" in fast.segment(eye // 30).flags


def test_patch_mode_finds_the_vessels_that_dense_mode_does(eye, eye_mask):
    with Segmenter("fast", mode="patch") as segmenter:
        assert dice(segmenter.segment(eye).mask, eye_mask) > 0.9


def test_segment_many_keeps_order_when_a_camera_reuses_its_buffer(fast, eye):
    def camera():
        buffer = np.empty_like(eye)
        for turns in range(4):
            buffer[:] = np.rot90(eye, turns)
            yield buffer

    for turns, result in zip(range(4), fast.segment_many(camera()), strict=True):
        np.testing.assert_array_equal(result.mask, fast.segment(np.rot90(eye, turns)).mask)


@pytest.mark.parametrize("count", range(5))
def test_segment_many_yields_all_that_came_before_its_source_raised(fast, eye, count):
    def camera():
        yield from [eye[::4, ::4]] * count
        raise ConnectionError("unplugged")

    results = []
    with pytest.raises(ConnectionError, match="unplugged"):
        for result in fast.segment_many(camera()):
            results.append(result)
    assert len(results) == count


def test_segment_many_raises_or_reports(fast, eye):
    errors = []
    assert len(list(fast.segment_many([eye, "gone.jpg", eye], on_error=errors.append))) == 2
    assert "gone.jpg" in str(*errors)
    with pytest.raises(InputError, match="gone.jpg"):
        list(fast.segment_many([eye, "gone.jpg"]))


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"backend": "tensorflow"}, UsageError),
        ({"device": "gpu"}, UsageError),
        ({"threads": 0}, UsageError),
        ({"mode": "patch", "stride": 49}, UsageError),
        ({"diameter": 100_000}, UsageError),
        ({"model": "huge"}, ModelError),
        ({"device": "cuda:99"}, BackendError),
        ({"backend": "openvino", "device": "cuda"}, BackendError),
        ({"backend": "torch", "precision": "int8"}, BackendError),
        ({"backend": "onnxruntime", "device": "cpu", "precision": "fp16"}, BackendError),
    ],
)
def test_what_cannot_be_delivered_is_refused(options, error):
    with pytest.raises(error):
        Segmenter(**options)


@needs("openvino")
def test_int8_is_right_without_vnni():
    code = """
from magnet import SAMPLE, Segmenter
from magnet.model.metrics import Overlap
masks = [Segmenter("fast", backend="openvino", precision=p).segment(SAMPLE).mask
         for p in ("fp32", "int8")]
print(Overlap.of(*masks).dice)
"""
    done = python_without(["torch"], code, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert float(done.stdout) > 0.98


def test_a_large_frames_mask_is_its_probabilitys_but_for_ties(fast, eye):
    result = fast.segment(cv2.resize(eye, (2100, 2100)))
    differing = result.mask != (result.probability > fast.spec.threshold)
    assert result.mask.mean() > 0.03 and differing.mean() < 1e-4
    assert np.abs(result.probability[differing] - fast.spec.threshold).max(initial=0) < 1e-3


def test_a_mask_does_not_depend_on_what_came_before(eye, eye_mask):
    with Segmenter("fast") as segmenter:
        for earlier in (eye[200:], eye[:, 300:], 255 - eye):
            segmenter.segment(earlier)
            np.testing.assert_array_equal(segmenter.segment(eye).mask, eye_mask)
