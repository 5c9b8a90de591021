"""The `facts` output of the frame pipeline, which leads from its logits back to the photograph."""

from typing import Any, NamedTuple


class FrameFacts(NamedTuple):
    """Each is a tensor inside the pipeline, and a number once read. Stored files fix the order."""

    # The field of view's disc and box, in the photograph's pixels.
    centre_x: Any
    centre_y: Any
    radius: Any
    box_left: Any
    box_top: Any
    box_right: Any
    box_bottom: Any
    # Where the working image lies on the canvas.
    margin_left: Any
    margin_top: Any
    working_width: Any
    working_height: Any
