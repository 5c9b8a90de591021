"""Holds the torch pipeline, which GPUs run, to the OpenCV one."""

import cv2
import numpy as np
import onnx
import pytest
import torch
from helpers import RUNTIMES, barred_and_marked, dice, framed_disc, on_a_page

from magnet import SAMPLE, Segmenter
from magnet.export.pipeline import PipelineMaker
from magnet.io.datasets import open_dataset
from magnet.io.images import read_image
from magnet.model.finding import find_model
from magnet.model.spec import ModelSpec, Preprocessing
from magnet.network.frame.pipeline import FramePipeline, lost_precision
from magnet.network.weights import load_network
from magnet.runtime.backends.graphs import open_graph
from magnet.runtime.preprocess import prepare
from magnet.runtime.result import Outcome

PREPROCESSING = Preprocessing(diameter=256)
THRESHOLD = 0.64  # its logit halves the field
SPEC = ModelSpec("test", preprocessing=PREPROCESSING, threshold=THRESHOLD)


def without_network():
    """Its "logits" are the working image."""
    return FramePipeline(torch.nn.Identity(), SPEC).eval()


@torch.no_grad()
def run(pipeline, frame):
    return Outcome.from_graph(*(output.numpy() for output in pipeline(torch.tensor(frame))))


def assert_same_fov(frame):
    found = run(without_network(), frame).placement
    expected = prepare(frame, PREPROCESSING).placement
    assert found.fov.diameter == pytest.approx(expected.fov.diameter, rel=0.003)
    assert found.fov.box == expected.fov.box
    assert dice(found.paste(np.True_), expected.paste(np.True_)) > 0.995


@pytest.mark.parametrize("seed", range(30))
def test_finds_the_same_fov(seed):
    assert_same_fov(framed_disc(seed)[0])


@pytest.mark.parametrize("seed", range(30, 46))
@pytest.mark.parametrize("reframed", [barred_and_marked, on_a_page])
def test_finds_the_same_fov_behind_pale_corners(eye, reframed, seed):
    assert_same_fov(reframed(eye, seed)[1])


@pytest.mark.parametrize("side", [200, 400, 706, 1411])
def test_makes_the_same_working_image(side):
    frame = cv2.resize(read_image(SAMPLE), (side, side), interpolation=cv2.INTER_AREA)[side // 8 :]
    found = run(without_network(), frame)
    expected = prepare(frame, PREPROCESSING)
    assert np.abs(found.logits - expected.image).mean() < 2 / 255


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (500, 500)])
@pytest.mark.parametrize("level", [0, 255])
def test_flat_frames_stay_finite(shape, level):
    frame = np.full((*shape, 3), level, np.uint8)
    found = run(without_network(), frame)
    np.testing.assert_allclose(found.logits, prepare(frame, PREPROCESSING).image, atol=1 / 255)


@pytest.mark.parametrize("name", ["CHASE_DB1", "FIVES", "HRF", "STARE"])
def test_gives_the_same_mask_on_real_cameras(data, name):
    frame = read_image(open_dataset(data / name).samples[0].image)
    found = run(FramePipeline(*load_network(find_model("fast").weights)), frame)
    with Segmenter("fast", device="cpu", precision="fp32") as segmenter:
        assert dice(found.mask, segmenter.segment(frame).mask) > 0.97


def test_reads_no_value_on_the_host():
    """A CUDA graph cannot record such a read, and meta tensors have no values to give."""
    pipeline = FramePipeline(*load_network(find_model("fast").weights)).to("meta")
    mask, *_ = pipeline(torch.empty(600, 800, 3, dtype=torch.uint8, device="meta"))
    assert mask.shape == (600, 800)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_runtime_that_drops_to_16_bits_is_noticed(dtype):
    for level in (0, 77, 255):
        assert lost_precision(torch.tensor([level], dtype=dtype)) == (dtype != torch.float32)


@pytest.fixture(scope="module")
def exported_without_network():
    text = """<ir_version: 8, opset_import: ["" : 18]>
    same (float[1, 1, H, W] image) => (float[1, 1, H, W] logits) { logits = Identity (image) }"""
    maker = PipelineMaker(SPEC)
    return maker.around(onnx.parser.parse_model(text), detailed=True)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_exports_to_onnx_for_frames_of_any_size(exported_without_network, eye, runtime):
    assert {node.domain for node in exported_without_network.graph.node} == {""}
    session = open_graph(runtime, exported_without_network.SerializeToString(), "fp32", 2)
    for frame in (eye.copy(), eye[100:].copy(), np.pad(eye, ((0, 0), (90, 20), (0, 0)))):
        found = Outcome.from_graph(*session.outputs(frame))
        expected = run(without_network(), frame)
        assert np.abs(found.logits - expected.logits).mean() < 0.5 / 255
        assert 0.1 < expected.mask.mean() < 0.6
        assert dice(found.mask, expected.mask) > 0.999
