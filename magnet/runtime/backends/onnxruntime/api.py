"""ONNX Runtime, imported with its telemetry off."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import

import onnxruntime as ort

ort.disable_telemetry_events()  # for releases from before that variable

__all__ = ["ort"]
