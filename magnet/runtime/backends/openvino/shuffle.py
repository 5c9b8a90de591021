"""Moves a network's closing pixel shuffle out of OpenVINO.

Its threads scatter single values over all of the output, which can cost a quarter of the student's
time. From channels last, the host moves whole rows of a block.
"""

from typing import Any

import numpy as np

_CHANNELS_LAST = [0, 2, 3, 1]


def leave_out_shuffle(model: Any, operations: Any) -> None:
    """If the logits come from one, make the model give its blocks, as (N, rows, columns, pixel)."""
    (result,) = model.get_results()
    last = result.input_value(0).get_node()
    if last.get_type_name() == "DepthToSpace" and list(last.shape) == list(model.input().shape):
        blocks = operations.transpose(last.input_value(0), _CHANNELS_LAST)
        result.input(0).replace_source_output(blocks.output(0))
        model.validate_nodes_and_infer_types()


def block_side(output: tuple[int, ...], images: tuple[int, ...]) -> int | None:
    """None unless `output` is the shape of such blocks for these images."""
    count, _, height, width = images
    side = height // output[1]
    is_blocks = side > 1 and output == (count, height // side, width // side, side**2)
    return side if is_blocks else None


def shuffle(blocks: np.ndarray, side: int) -> np.ndarray:
    """To (N, 1, H, W), in a new array."""
    count, rows, columns, _ = blocks.shape
    block_rows = blocks.view(f"V{side * blocks.itemsize}")  # each row of a block is one item
    in_order = block_rows.transpose(0, 1, 3, 2).copy()
    return in_order.view(blocks.dtype).reshape(count, 1, rows * side, columns * side)
