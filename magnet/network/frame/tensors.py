"""Small tensor operations, in the forms that every runtime accepts."""

import torch
from torch import Tensor

# Places and sizes are pairs, in this order.
X = 0
Y = 1


def count_up(length: int, like: Tensor) -> Tensor:
    """0, 1, 2 and so on in float32, on the device of `like`."""
    return torch.arange(length, dtype=torch.float32, device=like.device)


def index_of_largest(scores: Tensor) -> Tensor:
    """Of a vector, as a tensor of shape (1,). Among equals it is the first."""
    return scores[None].argmax(1)  # TensorRT wants two dimensions


def zero_unless(condition: Tensor, values: Tensor) -> Tensor:
    """`values` where `condition` is true or 1, and zero elsewhere."""
    return values * condition


def amount_if(condition: Tensor, amount: float) -> Tensor:
    """`amount` where `condition` is true or 1, and zero elsewhere."""
    return amount * condition.float()


def up_to(length: int, like: Tensor) -> Tensor:
    """A square of ones on and below its diagonal, whose product with a column is a running sum."""
    index = count_up(length, like)
    return (index <= index[:, None]).float()
