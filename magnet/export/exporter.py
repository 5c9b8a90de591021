"""The steps of `magnet export`, in order."""

from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from magnet.errors import InputError, UsageError, require
from magnet.export.draft import Draft, earlier_bundle
from magnet.io.images import StrPath
from magnet.io.locks import alone_in
from magnet.model.bundle import GPU_PIPELINE_FILE, Bundle, graph_file
from magnet.model.finding import find_model
from magnet.runtime.backends.selection import CPU_RUNTIMES
from magnet.runtime.options import check_choice, check_device, check_threshold, gpu_index

PRECISIONS = ("fp32", "fp16", "int8")
_ENGINE_PRECISIONS = ("fp16", "int8")
_MOST_REFERENCES = 64


def export(
    model: StrPath,
    bundle: StrPath,
    *,
    precisions: Sequence[str] | None = None,
    tensorrt: bool = False,
    frame_size: Sequence[int] | None = None,
    device: str = "auto",
    calib: Sequence[Path] = (),
    reference: Sequence[Path] = (),
    pin_backend: str | None = None,
    pin_precision: str | None = None,
    threshold: float | None = None,
    on_stage: Callable[[str], None] = lambda stage: None,
) -> dict[str, Any]:
    """Write the folder `bundle` and return its manifest.

    `calib` lists photographs for INT8 calibration; they stay out of the bundle. Those in
    `reference` go into it. `threshold` replaces the model's. With `tensorrt` and none of
    those, a model that already has a bundle keeps its files and gains engines, and torch is not
    needed. `frame_size` is a camera's (width, height), for an engine that takes its frames whole.
    """
    check_device(device)
    check_threshold(threshold)
    if len(reference) > _MOST_REFERENCES:
        raise InputError(f"{len(reference)} reference frames; a bundle takes {_MOST_REFERENCES}")
    folder, files = Path(bundle), find_model(model)
    changes_files = calib or reference or threshold is not None
    source = Bundle(files.bundle) if files.bundle and tensorrt and not changes_files else None
    offered = [p for p in PRECISIONS if source is None or graph_file(p) in source.files]
    precisions = precisions or offered
    for precision in precisions:
        check_choice("precision", precision, offered)
    engines = [p for p in _ENGINE_PRECISIONS if tensorrt and p in precisions]
    backends = ("auto", *CPU_RUNTIMES, *(["tensorrt"] if tensorrt else []))
    check_choice("the pinned backend", pin_backend or "auto", backends)
    pinnable = engines if pin_backend == "tensorrt" else precisions
    check_choice("the pinned precision", pin_precision or "auto", ("auto", *pinnable))
    if frame_size and "fp16" not in engines:
        raise UsageError("--frame-size needs --tensorrt, with fp16 among the precisions")
    if frame_size and source and GPU_PIPELINE_FILE not in source.files:
        raise UsageError(f"{files.bundle} has no {GPU_PIPELINE_FILE}; export its weights again")
    if tensorrt:
        if not engines:
            raise UsageError("engines are fp16 or int8, and neither is among the precisions")
        from magnet.export.engines import EngineMaker

        maker = EngineMaker(gpu_index(device))  # before the slow steps, as TensorRT may be absent

    with alone_in(folder):
        earlier = earlier_bundle(folder)
        TemporaryFile(dir=folder).close()  # a read-only folder must fail before the slow steps
        if source:
            draft = Draft.of(source)
        else:
            weights = files.require_weights()
            require("export", "torch", "safetensors", "onnx", "onnxscript")
            from magnet.export.from_weights import draft_from_weights

            draft = draft_from_weights(
                weights, precisions, calib, reference, pin_precision, threshold, on_stage
            )
        if tensorrt:
            maker.add_engines(draft, engines, frame_size, folder, earlier, on_stage)
        pin = draft.manifest["pin"]
        pin["backend"] = pin_backend or pin["backend"]
        pin["precision"] = pin_precision or pin["precision"]
        draft.write(folder)
    return draft.manifest
