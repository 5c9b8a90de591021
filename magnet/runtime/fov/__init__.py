"""Finds the field of view (FOV): a disc, cut by a box. docs/design.md states the algorithm.

Only thresholds, pooling, row and column sums and least squares are used, so that
`magnet.network.frame.fov` can take the same steps on a GPU or in an ONNX graph. Its files, and
most of its functions, have the same names as these. Change the two together.
"""

from magnet.runtime.fov.field import FieldOfView
from magnet.runtime.fov.find import find_fov, fov_of_mask

__all__ = ["FieldOfView", "find_fov", "fov_of_mask"]
