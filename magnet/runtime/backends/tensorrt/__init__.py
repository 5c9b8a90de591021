"""Finds TensorRT, and opens a bundle's engines once they are known to fit and to be right."""

import shlex

from magnet.errors import BackendError, ModelError
from magnet.model.bundle import Bundle
from magnet.model.manifest import EngineRecord
from magnet.runtime.backends.request import Loaded, Request, Source, gpu_index
from magnet.runtime.backends.tensorrt.api import TensorRT
from magnet.runtime.backends.tensorrt.cuda import gpu_name
from magnet.runtime.backends.tensorrt.engine import TensorRTBackend
from magnet.runtime.backends.tensorrt.timing import FrameTimes, time_frames
from magnet.runtime.trials import try_network, try_pipeline


def probe() -> str:
    gpu_name(0)
    TensorRT().create_runtime()  # the driver may work, and yet be too old for this TensorRT
    return "usable"


def fastest_first(bundle: Bundle) -> list[str]:
    """The precisions of those of its engines that were timed at export."""
    milliseconds = {
        record.precision: record.milliseconds
        for record in bundle.manifest.network_engines
        if record.milliseconds is not None
    }
    framed = bundle.manifest.frame_engine
    times = _recorded_times(framed) if framed else None
    if framed and times and times.whole_is_faster and framed.precision in milliseconds:
        # The host's steps cost every precision the same, so credit this one with its saving.
        milliseconds[framed.precision] -= times.on_host - times.whole
    return sorted(milliseconds, key=milliseconds.__getitem__)


def open_model(source: Source, request: Request) -> Loaded:
    bundle = source.require_bundle()
    spec = request.adapt(bundle.spec)
    record = _network_engine(bundle, request.precision)
    framed = _frame_engine(bundle, request)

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


def _frame_engine(bundle: Bundle, request: Request) -> EngineRecord | None:
    """Unless it does not suit the request, or is known to be the slower way."""
    record = bundle.manifest.frame_engine
    if record is None or record.precision != request.precision:
        return None
    if request.adapt(bundle.spec) != bundle.spec:  # its diameter and threshold are built in
        return None
    times = _recorded_times(record)
    if times and not times.whole_is_faster:
        return None
    return record


def _recorded_times(record: EngineRecord) -> FrameTimes | None:
    if record.milliseconds is None or record.host_milliseconds is None:
        return None
    return FrameTimes(record.milliseconds, record.host_milliseconds)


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
    size = record.frame_size
    assert size
    backend.take_frames(bundle.read(record.file), size)
    if not record.verified:
        try_pipeline(record.file, backend.flagged_mask, backend.infer, bundle.spec, size)
    times = _recorded_times(record) or time_frames(backend, bundle.spec, size)
    if not times.whole_is_faster:
        backend.drop_frames()
