"""The steps of `magnet export`, in order."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

from magnet.errors import UsageError, require
from magnet.export.draft import Draft, earlier_bundle
from magnet.export.engines import ENGINE_PRECISIONS, EngineMaker
from magnet.export.options import Options
from magnet.io.images import StrPath
from magnet.io.locks import alone_in
from magnet.model.artifacts import GPU_PIPELINE
from magnet.model.bundle import Bundle
from magnet.model.finding import ModelFiles, find_model
from magnet.model.manifest import Manifest, Pin
from magnet.runtime.backends.graphs import GRAPH_RUNTIMES
from magnet.runtime.backends.request import gpu_index
from magnet.runtime.options import check_choice

PRECISIONS = ("fp32", "fp16", "int8")


def export(
    model: StrPath,
    bundle: StrPath,
    options: Options,
    on_stage: Callable[[str], None] = lambda stage: None,
) -> Manifest:
    """Write the folder `bundle`, and return its manifest."""
    folder = Path(bundle)
    files = find_model(model)
    source = Bundle(files.bundle) if files.bundle and options.only_adds_engines else None
    precisions = _precisions(options, source)
    engine_precisions = [name for name in ENGINE_PRECISIONS if name in precisions]
    _check_pin(options, precisions, engine_precisions)
    _check_engines(options, engine_precisions, source)
    # Before the slow steps, as TensorRT may be absent.
    engine_maker = EngineMaker(gpu_index(options.device), on_stage) if options.tensorrt else None

    with alone_in(folder):
        earlier = earlier_bundle(folder)
        TemporaryFile(dir=folder).close()  # a read-only folder must fail before them too
        draft = Draft.of(source) if source else _from_weights(files, precisions, options, on_stage)
        if engine_maker:
            engine_maker.add_engines(draft, engine_precisions, options.frame_size, folder, earlier)
        pin = draft.manifest.pin
        pin = Pin(options.pin_backend or pin.backend, options.pin_precision or pin.precision)
        draft.manifest = replace(draft.manifest, pin=pin)
        draft.write(folder)
    return draft.manifest


def _precisions(options: Options, source: Bundle | None) -> Sequence[str]:
    offered = list(PRECISIONS)
    if source:
        offered = [name for name in offered if source.manifest.find("network", name, "gpu")]
    for precision in options.precisions:
        check_choice("precision", precision, offered)
    return options.precisions or offered


def _check_pin(
    options: Options, precisions: Sequence[str], engine_precisions: Sequence[str]
) -> None:
    backends = ["auto", *GRAPH_RUNTIMES]
    if options.tensorrt:
        backends.append("tensorrt")
    check_choice("the pinned backend", options.pin_backend or "auto", backends)
    pinnable = engine_precisions if options.pin_backend == "tensorrt" else precisions
    check_choice("the pinned precision", options.pin_precision or "auto", ("auto", *pinnable))


def _check_engines(options: Options, precisions: Sequence[str], source: Bundle | None) -> None:
    if options.frame_size and not (options.tensorrt and GPU_PIPELINE.precision in precisions):
        raise UsageError("--frame-size needs --tensorrt, with fp16 among the precisions")
    if options.frame_size and source and GPU_PIPELINE not in source.manifest.artifacts:
        raise UsageError(f"{source.folder} has no {GPU_PIPELINE.file}; export its weights again")
    if options.tensorrt and not precisions:
        raise UsageError("engines are fp16 or int8, and neither is among the precisions")


def _from_weights(
    files: ModelFiles, precisions: Sequence[str], options: Options, on_stage: Callable[[str], None]
) -> Draft:
    weights = files.require_weights()
    require("export", "torch", "safetensors", "onnx", "onnxscript")
    from magnet.export.from_weights import draft_from_weights

    return draft_from_weights(weights, precisions, options, on_stage)
