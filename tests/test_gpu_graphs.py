"""The files that a GPU runs have the form that NVIDIA's guides ask for."""

from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from magnet import ModelError
from magnet.export.graph import Graph
from magnet.export.tensorrt_rules import check_tensorrt_rules
from magnet.model.finding import SHIPPED, find_model

WEIGHTED = ("Conv", "ConvTranspose")


def load(name, file):
    return onnx.load(find_model(name).bundle / file)


@pytest.mark.parametrize("name", SHIPPED)
@pytest.mark.parametrize("file", ["model.fp16.onnx", "model.int8.onnx", "pipeline.fp16.onnx"])
def test_the_network_has_none_of_the_cpus_tricks(name, file):
    model = load(name, file)
    check_tensorrt_rules(model)
    prefix = "network/" if file == "pipeline.fp16.onnx" else ""
    nodes = [node for node in model.graph.node if node.output[0].startswith(prefix)]
    operators = Counter(node.op_type for node in nodes)
    assert operators["Conv"] > 10 and operators["Transpose"] == 0
    assert operators["DepthToSpace"] <= 1  # the head's own
    if name == "base":
        assert operators["ConvTranspose"] == 6


@pytest.mark.parametrize("name", SHIPPED)
def test_all_that_is_not_int8_is_fp16(name):
    model = onnx.shape_inference.infer_shapes(load(name, "model.int8.onnx"), strict_mode=True)
    activations = Graph(model).activations
    inner = [item for item in model.graph.value_info if item.name in activations]
    assert len(inner) == len(activations) - 2  # the image and the logits are FP32
    assert {item.type.tensor_type.elem_type for item in inner} == {
        TensorProto.FLOAT16,
        TensorProto.INT8,
    }


@pytest.mark.parametrize("name", SHIPPED)
def test_weighted_layers_inputs_and_residuals_are_quantised_but_not_their_outputs(name):
    graph = Graph(load(name, "model.int8.onnx"))

    def is_quantised(tensor):
        return tensor in graph.producer and graph.producer[tensor].op_type == "DequantizeLinear"

    layers = [node for node in graph.model.graph.node if node.op_type in WEIGHTED]
    in_int8 = [layer for layer in layers if is_quantised(layer.input[1])]
    assert len(in_int8) > 10
    for layer in in_int8:
        assert is_quantised(layer.input[0])
        for user in graph.consumers[layer.output[0]]:
            if user.op_type == "Add":
                assert sorted(map(is_quantised, user.input)) == [False, True]
    for node in graph.model.graph.node:
        if node.op_type == "QuantizeLinear":
            readers = graph.consumers[f"{node.input[0]}/dq"]
            assert {reader.op_type for reader in readers} & {*WEIGHTED, "Add", "MaxPool", "Resize"}
            assert not any(reader.op_type == "Relu" for reader in readers)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("size = Shape (frame) y = Cast <to = 1> (size)", "feed only a cast, and not Shape"),
        ("x = Cast <to = 1> (frame) y = CumSum (x, axis)", "one row at a time"),
    ],
)
def test_our_check_rejects_what_tensorrt_cannot_take_from_a_frame(nodes, message):
    text = f"""<ir_version: 8, opset_import: ["" : 18]>
    pipeline (uint8[H] frame) => (float[N] y) <int64 axis = {{0}}> {{ {nodes} }}"""
    with pytest.raises(ModelError, match=message):
        check_tensorrt_rules(onnx.parser.parse_model(text))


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
