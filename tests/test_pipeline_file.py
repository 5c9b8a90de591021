"""pipeline.onnx in stock runtimes, held to `Segmenter`."""

import numpy as np
import onnx
import pytest
from helpers import FRAMINGS, NONSENSE, RUNTIMES, dice, needs

from magnet import Segmenter
from magnet.io.datasets import open_dataset
from magnet.model.finding import SHIPPED, find_model


def stock(runtime, name, told=True):
    path = str(find_model(name).bundle / "pipeline.onnx")
    if runtime == "onnxruntime":
        from magnet.runtime.backends.onnxruntime.api import ort

        session = ort.InferenceSession(path)
        return lambda frame: session.run(None, {"frame": np.ascontiguousarray(frame)})
    from magnet.runtime.backends.openvino.cpu import ov

    compiled = ov.Core().compile_model(
        path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"} if told else {}
    )
    return lambda frame: compiled(np.array(frame, order="C")).to_tuple()


@pytest.fixture(scope="module", params=RUNTIMES)
def pair(request):
    with Segmenter("fast", backend=request.param, device="cpu") as segmenter:
        yield stock(request.param, "fast"), segmenter


@pytest.mark.parametrize("name", SHIPPED)
def test_has_only_standard_operators(name):
    model = onnx.load(find_model(name).bundle / "pipeline.onnx")
    assert {node.domain for node in model.graph.node} == {""}
    ends = (*model.graph.input, *model.graph.output)
    assert [end.name for end in ends] == ["frame", "mask", "flags"]
    assert {end.type.tensor_type.elem_type for end in ends} == {onnx.TensorProto.UINT8}


@pytest.mark.parametrize("name", FRAMINGS)
def test_framing(pair, eye, name):
    run, segmenter = pair
    frame, expected, _, least = FRAMINGS[name](eye, run(eye)[0] > 0, segmenter.segment(eye).fov)
    mask, flags = run(frame)
    assert set(np.unique(mask)) == {0, 255} and not flags.any()
    assert dice(mask > 0, expected) >= least
    assert dice(mask > 0, segmenter.segment(frame).mask) >= 0.97


@pytest.mark.parametrize("name", NONSENSE)
def test_nonsense(pair, eye, name):
    flags = pair[0](NONSENSE[name](eye))[1]
    assert flags[1:4].any() and not flags[4]


@needs("openvino")
@pytest.mark.parametrize("name", SHIPPED)
def test_openvinos_own_choice_of_precision_is_flagged_or_changes_nothing(eye, name):
    """It chooses 16 bits only on a CPU that has them."""
    mask, flags = stock("openvino", name, told=False)(eye)
    assert flags[4] or np.array_equal(mask, stock("openvino", name)(eye)[0])


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 900, 3), (700, 2, 3)])
def test_any_size(pair, shape):
    mask, flags = pair[0](np.full(shape, 90, np.uint8))
    assert mask.shape == shape[:2] and flags.any()


@pytest.mark.parametrize("name", ["CHASE_DB1", "FIVES", "HRF", "STARE"])
def test_real_cameras(data, pair, name):
    for sample in open_dataset(data / name).samples[:2]:
        frame, label = sample.load()
        mask, expected = pair[0](frame)[0] > 0, pair[1].segment(frame).mask
        assert dice(mask, expected) >= 0.97
        assert dice(mask, label) == pytest.approx(dice(expected, label), abs=0.005)
