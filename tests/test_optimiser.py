import pytest
import torch

from magnet.training.muon import Muon, orthogonalise
from magnet.training.optimiser import Optimiser
from magnet.training.recipes import PUBLISHED, TUNED


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def parameters():
    """A wide convolution, a narrow one and a bias."""
    return [
        torch.nn.Parameter(torch.ones(shape)) for shape in ((16, 16, 3, 3), (16, 1, 3, 3), (4,))
    ]


def give_gradients(*twins):
    for same in zip(*twins, strict=True):
        gradient = torch.randn_like(same[0])
        for parameter in same:
            parameter.grad = gradient.clone()


def test_the_papers_optimiser_is_adam():
    ours, theirs = parameters(), parameters()
    optimiser, adam = Optimiser(ours, PUBLISHED), torch.optim.Adam(theirs, 1e-3)
    for _ in range(5):
        give_gradients(ours, theirs)
        optimiser.step(1e-3)
        adam.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("shape", [(16, 144), (96, 24), (32, 32)])
def test_orthogonalising_keeps_the_directions_and_evens_their_strengths(shape):
    rank = min(shape)
    left, right = (torch.linalg.qr(torch.randn(side, rank)).Q for side in shape)
    uneven = left * torch.logspace(0, -1.5, rank) @ right.T
    strengths = left.T @ orthogonalise(uneven) @ right / (0.2 * max(shape) ** 0.5)
    torch.testing.assert_close(strengths, strengths.diag().diag(), atol=1e-3, rtol=0)
    assert strengths.diag().min() > 0.65 and strengths.diag().max() < 1.25


def test_muon_follows_torchs_own_on_a_matrix():
    ours, theirs = (torch.nn.Parameter(torch.ones(24, 96)) for _ in range(2))
    muon = Muon([ours], momentum=0.9, weight_decay=0.5)
    muon.param_groups[0]["lr"] = 0.01
    own = torch.optim.Muon([theirs], 0.01, 0.5, 0.9, adjust_lr_fn="match_rms_adamw")
    for _ in range(6):
        give_gradients([ours], [theirs])
        muon.step()
        own.step()
    assert (ours - theirs).std() < 0.03 * theirs.std()  # torch's computes in bf16
    assert ours.mean().item() == pytest.approx(0.995**6, abs=1e-3)


def test_only_wide_convolutions_go_to_muon_and_biases_do_not_decay():
    wide, narrow, bias = weights = parameters()
    optimiser = Optimiser(weights, TUNED)
    assert set(optimiser.moments()) == {"mean.0", "mean.1", "square.1", "mean.2", "square.2"}
    for weight in weights:
        weight.grad = torch.zeros_like(weight)
    optimiser.step(1.0)
    assert [wide.max().item(), narrow.max().item()] == pytest.approx([0.95, 0.95])
    assert bias.min() == 1


def test_its_moments_and_step_count_are_all_that_resuming_needs():
    straight = parameters()
    first = Optimiser(straight, TUNED)
    for _ in range(3):
        give_gradients(straight)
        first.step(0.01)
    resumed = [torch.nn.Parameter(weight.detach().clone()) for weight in straight]
    second = Optimiser(resumed, TUNED)
    for name, moment in second.moments().items():
        moment.copy_(first.moments()[name])
    second.resume_after(3)
    give_gradients(straight, resumed)
    first.step(0.01)
    second.step(0.01)
    torch.testing.assert_close(resumed, straight, rtol=0, atol=0)
