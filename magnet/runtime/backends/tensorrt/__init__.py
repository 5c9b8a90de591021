"""Finds TensorRT, and opens a bundle's engines once they are known to fit and to be right."""

import shlex

from magnet.errors import BackendError, ModelError
from magnet.model.bundle import Bundle
from magnet.model.manifest import EngineRecord
from magnet.runtime.backends.request import Loaded, Request, Source, gpu_index
from magnet.runtime.backends.tensorrt.api import TensorRT
from magnet.runtime.backends.tensorrt.cuda import gpu_name
from magnet.runtime.backends.tensorrt.engine import TensorRTBackend
from magnet.runtime.trials import try_network, try_pipeline


def probe() -> str:
    gpu_name(0)
    TensorRT()
    return "usable"


def fastest_first(bundle: Bundle) -> list[str]:
    """The precisions of its engines. One for whole frames also spares the host's steps."""
    manifest = bundle.manifest
    timed = sorted(manifest.network_engines, key=lambda record: record.milliseconds or 0)
    return [record.precision for record in (manifest.frame_engine, *timed) if record]


def open_model(source: Source, request: Request) -> Loaded:
    bundle = source.require_bundle()
    spec = request.adapt(bundle.spec)
    record = _network_engine(bundle, request.precision)
    framed = bundle.manifest.frame_engine
    # An engine for whole frames has its bundle's diameter and threshold built in.
    if framed and (framed.precision != request.precision or spec != bundle.spec):
        framed = None

    trt = TensorRT()
    index = gpu_index(request.device)
    for engine in filter(None, (record, framed)):
        _check_fit(bundle, engine, trt, index)
    plan = bundle.read(record.file)
    backend = TensorRTBackend(trt, index, plan, record.precision, bundle.spec)
    try:
        if not record.verified:
            references = bundle.references()
            try_network(record.file, backend.infer, record.precision, bundle.spec, references)
        if framed:
            _add_frame_engine(backend, bundle, framed)
    except BaseException:
        backend.close()
        raise
    return Loaded(backend, spec, bundle.checksum, len(plan))


def _network_engine(bundle: Bundle, precision: str) -> EngineRecord:
    for record in bundle.manifest.network_engines:
        if record.precision == precision:
            return record
    folder = shlex.quote(str(bundle.folder))
    raise BackendError(f"no such engine; build one with: magnet export {folder} -o OUT --tensorrt")


def _check_fit(bundle: Bundle, record: EngineRecord, trt: TensorRT, index: int) -> None:
    gpu = gpu_name(index)
    if record.tensorrt != trt.version:
        mismatch = f"with {record.tensorrt}, and this is {trt.version}"
    elif record.gpu not in (None, gpu):
        mismatch = f"for {record.gpu}, and this is {gpu}"
    else:
        return
    folder = shlex.quote(str(bundle.folder))
    raise ModelError(
        f"{bundle.folder / record.file} was built {mismatch}; rebuild it with: "
        f"magnet export {folder} -o {folder} --tensorrt --device cuda:{index}"
    )


def _add_frame_engine(backend: TensorRTBackend, bundle: Bundle, record: EngineRecord) -> None:
    assert record.frame_size
    backend.take_frames(bundle.read(record.file), record.frame_size)
    if not record.verified:
        try_pipeline(
            record.file, backend.flagged_mask, backend.infer, bundle.spec, record.frame_size
        )
