"""Measures how large a graph's inner tensors become on photographs."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import onnx
from onnx import helper

from magnet.export.graph import Graph, Rewrite
from magnet.model.spec import NetworkConfig
from magnet.runtime.backends.graphs import installed_runtimes, open_graph
from magnet.runtime.options import usable_cores
from magnet.runtime.tiling import dense_logits

_SAMPLE_STEP = 31  # a prime, so that samples cover every column and channel
_QUANTILE = 0.9999  # clipping the rarest values buys finer steps for the rest


def peaks(
    model: onnx.ModelProto, config: NetworkConfig, images: Iterable[np.ndarray]
) -> dict[str, float]:
    """The largest magnitude that each tensor reaches."""

    def probe(rewrite: Rewrite, name: str) -> str:
        magnitude = rewrite.add("Abs", [name], f"{name}/abs")
        return rewrite.add("ReduceMax", [magnitude], f"{name}/peak", keepdims=0)

    return _measure(model, config, images, list(Graph(model).activations), probe, 1.0)


def int8_ranges(
    model: onnx.ModelProto,
    config: NetworkConfig,
    images: Iterable[np.ndarray],
    names: Sequence[str],
) -> dict[str, float]:
    """For each tensor, a magnitude that every photograph stays under almost everywhere."""

    def probe(rewrite: Rewrite, name: str) -> str:
        bounds = {"flat": -1, "start": 0, "stop": 2**31 - 1, "axis": 0, "step": _SAMPLE_STEP}
        flat, *steps = (rewrite.constant(f"probe/{k}", [v], np.int64) for k, v in bounds.items())
        values = rewrite.add("Reshape", [name, flat], f"{name}/flat")
        return rewrite.add("Slice", [values, *steps], f"{name}/sample")

    return _measure(model, config, images, names, probe, _QUANTILE)


def _measure(
    model: onnx.ModelProto,
    config: NetworkConfig,
    images: Iterable[np.ndarray],
    names: Sequence[str],
    probe: Callable[[Rewrite, str], str],
    quantile: float,
) -> dict[str, float]:
    # Reducing inside the graph spares holding every tensor at once, which takes gigabytes.
    rewrite = Rewrite(Graph(model))
    rewrite.nodes += rewrite.old_nodes
    outputs = [probe(rewrite, name) for name in names]
    probed = rewrite.finish()
    probed.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    backend = open_graph(
        installed_runtimes()[0], probed.SerializeToString(), "fp32", usable_cores()
    )
    largest = np.zeros(len(names))

    def infer(batch: np.ndarray) -> np.ndarray:
        logits, *values = backend.outputs(batch)
        np.maximum(largest, [np.quantile(np.abs(v), quantile) for v in values], out=largest)
        return logits

    for image in images:
        dense_logits(infer, image, config)
    backend.close()
    return dict(zip(names, largest.tolist(), strict=True))
