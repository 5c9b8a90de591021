"""Builds TensorRT engines from a bundle's typed ONNX files, and checks them where they can run."""

import timeit
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from magnet.errors import BackendError, installed
from magnet.export.draft import Draft
from magnet.model.bundle import GPU_PIPELINE_FILE, Bundle, EngineRecord, graph_file
from magnet.model.spec import ModelSpec
from magnet.runtime.backends.shapes import Shape
from magnet.runtime.backends.tensorrt.api import TensorRT, profiles
from magnet.runtime.backends.tensorrt.cuda import Gpu, gpu_name
from magnet.runtime.backends.tensorrt.engine import TensorRTBackend, verify_frames
from magnet.runtime.verify import verify

_CACHE_FILE, _FRAME_ENGINE = "tensorrt.cache", "pipeline.engine"
_TIMED_RUNS = 15


class EngineMaker:
    def __init__(self, index: int) -> None:
        self._trt, self._index = TensorRT(), index
        try:
            self._gpu_name: str | None = gpu_name(index)
        except BackendError:
            if not self._trt.is_rtx:  # only TensorRT-RTX builds without a GPU
                raise
            self._gpu_name = None

    def add_engines(
        self,
        draft: Draft,
        precisions: Sequence[str],
        frame_size: Sequence[int] | None,
        folder: Path,
        earlier: Bundle | None,
        on_stage: Callable[[str], None],
    ) -> None:
        """Add to the draft, in place of any engines of these kinds that it had."""
        bundle = Bundle(folder, draft.contents())
        cache = self._timing_cache(earlier) or self._timing_cache(bundle)
        records = {r.file: r for r in (*bundle.engines, bundle.frame_engine) if r}
        blank = EngineRecord("", "", self._trt.version, self._gpu_name, verified=False)
        jobs = {
            graph_file(kind): replace(blank, file=f"model.{kind}.engine", precision=kind)
            for kind in precisions
        }
        size = frame_size or (bundle.frame_engine and bundle.frame_engine.frame_size)
        if size and "fp16" in precisions:
            framed = replace(blank, file=_FRAME_ENGINE, precision="fp16", frame_size=list(size))
            jobs[GPU_PIPELINE_FILE] = framed
        for source, record in jobs.items():
            on_stage(f"building {record.file} with {self._trt.version}")
            graph, calibrated = bundle.graph(source), record.precision == "int8"
            if calibrated:
                _check_rules(graph)
            with closing(Gpu(self._index)) if self._gpu_name else nullcontext() as gpu:
                with gpu.current() if gpu else nullcontext():
                    plan, cache = self._build(graph, *_inputs(record, bundle.spec), cache)
                draft.add(record.file, plan, source, calibrated, {"tensorrt": self._trt.version})
                if gpu:
                    on_stage(f"checking {record.file} on {self._gpu_name}")
                    record = self._checked(record, draft.files, bundle)
            records[record.file] = record
        draft.files[_CACHE_FILE] = cache
        draft.manifest["timing_cache"] = self._cache_key()
        draft.manifest["engines"] = [asdict(record) for record in records.values()]

    def _cache_key(self) -> list[str | None]:
        return [self._trt.version, self._gpu_name]

    def _timing_cache(self, bundle: Bundle | None) -> bytes:
        fits = bundle is not None and bundle.manifest.get("timing_cache") == self._cache_key()
        return bundle.read(_CACHE_FILE) if bundle and fits else b""

    def _build(
        self, graph: bytes, name: str, shapes: list[tuple[Shape, Shape, Shape]], cache: bytes
    ) -> tuple[bytes, bytes]:
        """The plan and the grown timing cache. All precision comes from the file's own types."""
        trt, logger, check = self._trt.api, self._trt.logger, self._trt.check
        builder = check(trt.Builder(logger), "creating a builder")
        typed = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)  # the bit varies
        network = check(builder.create_network(typed), "creating a network")
        parser = trt.OnnxParser(network, logger)
        if not parser.parse(graph):
            errors = "; ".join(str(parser.get_error(n)) for n in range(parser.num_errors))
            raise BackendError(f"TensorRT cannot parse the ONNX file: {errors}")
        config = builder.create_builder_config()
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED  # keeps the layers' types
        for least, best, most in shapes:
            profile = builder.create_optimization_profile()
            profile.set_shape(name, least, best, most)
            check(config.add_optimization_profile(profile) >= 0, "adding a profile")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # TensorRT-RTX times nothing
            timings = config.create_timing_cache(cache)
            if not config.set_timing_cache(timings, False):  # the driver or clocks have changed
                timings = config.create_timing_cache(b"")
                check(config.set_timing_cache(timings, False), "attaching a timing cache")
            plan = check(builder.build_serialized_network(network, config), "building the engine")
            return bytes(plan), bytes(timings.serialize())

    def _checked(
        self, record: EngineRecord, files: dict[str, bytes], bundle: Bundle
    ) -> EngineRecord:
        spec, precision = bundle.spec, record.precision
        plan, shape = files[f"model.{precision}.engine"], _inputs(record, spec)[1][0][1]
        with closing(TensorRTBackend(self._trt, self._index, plan, precision, spec)) as backend:
            if size := record.frame_size:
                backend.take_frames(files[record.file], size)
                parity, layers = verify_frames(record.file, backend, spec, size), None
                milliseconds = _median_ms(backend.segment, np.zeros(shape, np.uint8))
            else:
                parity = verify(record.file, backend.infer, precision, spec, bundle.references())
                milliseconds = _median_ms(backend.infer, np.zeros(shape, np.float32))
                layers = backend.count_layers(shape)
        return replace(
            record, verified=True, parity=parity, layers=layers, milliseconds=milliseconds
        )


def _inputs(record: EngineRecord, spec: ModelSpec) -> tuple[str, list[tuple[Shape, Shape, Shape]]]:
    """The input's name and profiles."""
    if record.frame_size is None:
        return "image", profiles(spec)
    shape = (*record.frame_size[::-1], 3)
    return "frame", [(shape, shape, shape)]


def _median_ms(run: Callable[[np.ndarray], object], pixels: np.ndarray) -> float:
    return 1000 * float(np.median(timeit.repeat(lambda: run(pixels), number=1, repeat=_TIMED_RUNS)))


def _check_rules(graph: bytes) -> None:
    # The file passed when it was exported. A Jetson goes without onnx, which needs a newer numpy.
    if installed("onnx"):
        import onnx

        from magnet.export.qdq_rules import check_tensorrt_rules

        check_tensorrt_rules(onnx.load_from_string(graph))
