"""What stands for CumSum in a GPU's graph. Before release 10.8, TensorRT runs that row by row."""

from torch import Tensor, nn

from magnet.network.frame.tensors import count_up, up_to, zero_unless

_BLOCK = 32  # rows


class RunningSums(nn.Module):
    """`image.cumsum(0)` of a 2D image, with up to a block of spare rows at its end."""

    def forward(self, image: Tensor) -> Tensor:
        height, width = image.shape
        count = (height + _BLOCK - 1) // _BLOCK
        last_row = count_up(height, image)[-1]
        rows = count_up(count * _BLOCK, image).minimum(last_row)
        blocks = image.index_select(0, rows.long()).view(count, _BLOCK, width)
        within_blocks = up_to(_BLOCK, image) @ blocks
        totals = within_blocks[:, -1]  # (block, column)
        # A sum and no matrix product, as TF32 would round numbers of this size.
        up_to_each_block = zero_unless(up_to(count, image)[..., None], totals).sum(1)
        before_each_block = up_to_each_block - totals
        return (within_blocks + before_each_block[:, None]).view(-1, width)
