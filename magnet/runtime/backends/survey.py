"""Which backends this machine can use, and for the others the reason and the fix."""

from collections.abc import Callable
from importlib import import_module

from magnet.errors import BackendError, require
from magnet.runtime.backends.selection import require_openvino
from magnet.runtime.backends.tensorrt.api import TensorRT
from magnet.runtime.backends.tensorrt.cuda import gpu_name


def survey() -> dict[str, str]:
    """torch is looked for but not imported, which alone would take seconds."""
    probes: dict[str, Callable[[], object]] = {
        "openvino": _openvino,
        "onnxruntime": _providers,
        "onnxruntime on cuda": _onnxruntime_cuda,
        "tensorrt": lambda: (gpu_name(0), TensorRT()),
        "torch": lambda: require("train", "torch", "safetensors"),
    }
    states = {}
    for name, probe in probes.items():
        try:
            probe()
            states[name] = "installed" if name == "torch" else "usable"
        except BackendError as error:
            states[name] = str(error)
        except (ImportError, OSError) as error:
            states[name] = f"installed, but does not load ({error}); install it again"
    return states


def _openvino() -> None:
    require_openvino()
    import_module("magnet.runtime.backends.openvino.cpu")


def _providers(extra: str = "onnxruntime") -> list[str]:
    require(extra, "onnxruntime")
    from magnet.runtime.backends.onnxruntime.api import ort

    return list(ort.get_available_providers())


def _onnxruntime_cuda() -> None:
    if "CUDAExecutionProvider" not in _providers("onnxruntime-gpu"):
        raise BackendError(
            'this onnxruntime has no CUDA; uninstall it, then run: pip install ".[onnxruntime-gpu]"'
        )
