"""The `fast` recipe's network, and the strided MAG-Net that users may have stored from it."""

import pytest
import torch
from helpers import magnet, write_set

from magnet.model.spec import ModelSpec, Preprocessing
from magnet.network.folding import fold
from magnet.network.model import MAGNet, build_network
from magnet.network.student import Student
from magnet.network.weights import load_network, write_tensors
from magnet.training.recipes import RECIPES

CONFIG = RECIPES["fast"].network


@pytest.fixture
def student():
    torch.manual_seed(0)
    network = build_network(CONFIG)
    network(torch.rand(2, 1, 64, 64))  # gives batch norm statistics to fold
    return network.eval().requires_grad_(False)


def test_it_folds_into_plain_convolutions(student):
    folded, image = fold(student), torch.rand(2, 1, 64, 192)
    layers = [type(module) for module in folded.modules() if not list(module.children())]
    assert set(layers) == {torch.nn.Conv2d, torch.nn.ReLU, torch.nn.PixelShuffle}
    assert layers.count(torch.nn.Conv2d) == 12
    assert folded(image).shape == image.shape
    torch.testing.assert_close(folded(image), student(image), atol=2e-4, rtol=1e-4)


def test_its_halo_covers_all_that_a_cell_sees(student):
    cell, halo = CONFIG.cell, CONFIG.halo
    assert (cell, CONFIG.patch) == (64, 192)
    image = torch.full((1, 1, cell, 2 * halo + 3 * cell), torch.nan)
    image[..., cell:-cell] = 0.5
    assert student(image)[..., cell + halo : 2 * cell + halo].isfinite().all()


def test_it_is_stored_and_opened(student, tmp_path):
    write_tensors(tmp_path / "w.safetensors", student.state_dict(), ModelSpec("mine", CONFIG))
    opened, spec = load_network(tmp_path / "w.safetensors")
    image = torch.rand(1, 1, 64, 64)
    assert isinstance(opened, Student) and spec.network == CONFIG
    assert torch.equal(opened(image), student(image))


def test_a_strided_magnet_is_still_trained_and_fine_tuned(tmp_path, eye, eye_mask):
    labelled = write_set(tmp_path / "set", eye, eye_mask, "ab")
    budget = ["--steps", 1, "--batch", 1, "--diameter", 192]
    magnet("train", labelled, "-o", tmp_path / "a", "--recipe=fast", "--variant=magnet", *budget)
    magnet("train", labelled, "-o", tmp_path / "b", "--from", tmp_path / "a", *budget)
    network, spec = load_network(tmp_path / "b" / "model.safetensors")
    assert isinstance(network, MAGNet) and spec.network.widths == (24, 32, 48, 64)
    assert (spec.training.recipe, spec.preprocessing) == ("fast", Preprocessing(192))
