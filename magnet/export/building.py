"""One TensorRT build, from an ONNX file whose own types decide every precision."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from magnet.errors import BackendError
from magnet.runtime.backends.tensorrt.api import Profile, TensorRT


class Built(NamedTuple):
    plan: bytes
    timing_cache: bytes


def build_plan(
    trt: TensorRT, graph: bytes, input_name: str, profiles: Sequence[Profile], timing_cache: bytes
) -> Built:
    api = trt.api
    builder = trt.check(api.Builder(trt.logger), "creating a builder")
    strongly_typed = 1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED)  # the bit varies
    network = trt.check(builder.create_network(strongly_typed), "creating a network")
    parser = api.OnnxParser(network, trt.logger)  # it holds the weights until the build is over
    if not parser.parse(graph):
        errors = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise BackendError(f"TensorRT cannot parse the ONNX file: {errors}")

    config = builder.create_builder_config()
    config.profiling_verbosity = api.ProfilingVerbosity.DETAILED  # keeps the layers' types
    for shapes in profiles:
        profile = builder.create_optimization_profile()
        profile.set_shape(input_name, shapes.least, shapes.tuned, shapes.most)
        trt.check(config.add_optimization_profile(profile) >= 0, "adding a profile")

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # TensorRT-RTX times nothing
        timings = _attach_timings(trt, config, timing_cache)
        plan = trt.check(builder.build_serialized_network(network, config), "building the engine")
        return Built(bytes(plan), bytes(timings.serialize()))


def _attach_timings(trt: TensorRT, config: Any, stored: bytes) -> Any:
    timings = config.create_timing_cache(stored)
    if not config.set_timing_cache(timings, False):  # the driver or clocks have changed
        timings = config.create_timing_cache(b"")
        trt.check(config.set_timing_cache(timings, False), "attaching a timing cache")
    return timings
