import cv2
import numpy as np
import pytest
import torch

from magnet.training.losses import Doubling, needless_pieces

SURE = 20.0


def logits_of(mask):
    return torch.from_numpy(np.where(mask, SURE, -SURE)).float()[None, None]


@pytest.fixture
def vessel():
    label = torch.zeros(1, 1, 20, 30)
    label[..., 4:7, 3:27] = 1
    return label


@pytest.mark.parametrize("seed", range(4))
def test_each_speck_counts_once(seed):
    """Pixels that touch at a corner are one speck, and so is a flat area, where all of them tie."""
    rng = np.random.default_rng(seed)
    mask = np.zeros((64, 64), bool)
    for top, left in rng.integers(10, size=(25, 2)) * 6 + 2:
        mask[top : top + 3, left : left + 3] = np.eye(3) if (top + left) % 4 else True
    pieces = cv2.connectedComponents(mask.view(np.uint8))[0] - 1
    logits = logits_of(mask)
    assert needless_pieces(logits, torch.zeros_like(logits)).item() == pytest.approx(pieces)


def test_the_gradient_lowers_a_speck_and_closes_a_gap_and_leaves_widths_alone(vessel):
    logits = torch.where(vessel > 0, -1.0, -SURE)
    logits[..., 5, 3:27] = SURE
    logits[..., 5, 15] = -0.5
    logits[..., 14, 10] = 0.5
    logits.requires_grad_()
    needless_pieces(logits, vessel).backward()
    gradient = logits.grad[0, 0]
    assert (gradient.abs() > 1e-3).nonzero().tolist() == [[5, 15], [14, 10]]
    assert gradient[5, 15] < 0 < gradient[14, 10]


def test_a_mesh_is_no_better_than_the_label(vessel):
    mesh = logits_of(np.indices((20, 30)).sum(0) % 2 == 0)
    assert needless_pieces(logits_of(vessel[0, 0] > 0), vessel).item() == pytest.approx(0, abs=1e-6)
    assert needless_pieces(mesh, vessel) >= 0


def test_doubling_has_the_gradient_of_bilinear_scaling():
    maps = torch.rand(2, 1, 3, 5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(Doubling.apply, maps)
