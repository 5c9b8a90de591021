"""The frame-to-mask pipeline as torch modules, for GPUs and for export to ONNX.

No step branches on a value or has a shape that depends on one, so all of it can be recorded as
a CUDA graph. tests/test_frame_pipeline.py holds it to the OpenCV path.
"""
