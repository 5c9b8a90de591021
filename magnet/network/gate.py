"""The network behind the `not_retina` flag. tools/train_gate.py makes its weights."""

from itertools import pairwise

from safetensors.torch import load
from torch import nn

from magnet.model.gate import GATE_SIDE, read_gate
from magnet.network.blocks import conv_unit
from magnet.network.folding import fold

_WIDTHS = (12, 24, 32, 48)


def gate_network() -> nn.Sequential:
    """Small working images (N, 1, S, S) to logits (N, 1, 1, 1)."""
    return nn.Sequential(
        conv_unit(1, _WIDTHS[0], 4, 2),
        *(conv_unit(inputs, outputs, 3, 2) for inputs, outputs in pairwise(_WIDTHS)),
        conv_unit(_WIDTHS[-1], _WIDTHS[-1]),
        nn.AvgPool2d(GATE_SIDE >> len(_WIDTHS)),  # OpenCV 4.5 cannot read an adaptive one
        nn.Conv2d(_WIDTHS[-1], 1, 1),
    )


def load_gate() -> nn.Module:
    network = gate_network()
    network.load_state_dict(load(read_gate(".safetensors")))
    return fold(network)
