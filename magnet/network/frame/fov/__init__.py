"""`magnet.runtime.fov` in torch, file for file. docs/design.md states the algorithm.

Where the host takes one branch, this computes both and selects. Where the host tries the edge
thresholds in turn, this tries them all at once. In shapes, T is the thumbnail's side.
"""
