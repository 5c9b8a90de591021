import pytest
import torch

from magnet import ModelError
from magnet.model.finding import SHIPPED, find_model
from magnet.network.blocks import DropBlock, GroupedAttention
from magnet.network.cpu_form import cpu_form
from magnet.network.folding import fold
from magnet.network.model import build_network
from magnet.network.weights import load_network, read_tensors, write_tensors


@pytest.fixture(params=SHIPPED)
def shipped(request):
    torch.manual_seed(0)
    return load_network(find_model(request.param).weights)


def test_has_the_papers_size():
    network, _ = load_network(find_model("base").weights)
    assert 550_000 < sum(p.numel() for p in network.parameters()) < 650_000


def test_every_parameter_gets_a_gradient(shipped):
    config = shipped[1].network
    network, image = build_network(config), torch.rand(2, 1, config.patch, 2 * config.patch)
    logits = network(image)
    logits.square().mean().backward()
    assert logits.shape == image.shape
    assert all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters())


@pytest.mark.parametrize("cells", [(3, 3), (4, 7)])
def test_folding_changes_nothing(shipped, cells):
    network, spec = shipped
    image = torch.rand(3, 1, *(count * spec.network.cell for count in cells))
    folded = fold(network)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in folded.modules())
    for form in (folded, cpu_form(folded)):
        torch.testing.assert_close(form(image), network(image), atol=2e-4, rtol=1e-4)


def test_attention_is_global_on_a_patch_and_slides_over_a_frame():
    attention, frame = GroupedAttention(16, cell=16), torch.rand(1, 16, 96, 128)
    patch = frame[..., 32:80, 64:112]
    pooled = (patch.mean((2, 3), keepdim=True), patch.amax((2, 3), keepdim=True))
    expected = sum(attention.mlp(values).sigmoid() for values in pooled)
    torch.testing.assert_close(attention.score(patch), expected)
    torch.testing.assert_close(attention.score(frame)[..., 2:3, 4:5], expected)


def test_the_halo_covers_all_that_a_cell_sees(shipped):
    network, spec = shipped
    cell, halo = spec.network.cell, spec.network.halo
    image = torch.rand(1, 1, 3 * cell, 2 * halo + 5 * cell)
    changed, start = image.clone(), halo + 2 * cell
    changed[..., : start - halo] = changed[..., start + cell + halo :] = torch.nan
    with torch.no_grad():
        assert network(changed)[..., start : start + cell].isfinite().all()


def test_dropblock_drops_squares_only_in_training():
    torch.manual_seed(0)
    block, ones = DropBlock(0.1), torch.ones(2, 32, 48, 48)
    assert 0.06 < (block(ones) == 0).float().mean() < 0.14
    assert torch.equal(block.eval()(ones), ones)


def test_weights_that_do_not_fit_their_spec_are_refused(tmp_path):
    tensors, _ = read_tensors(find_model("fast").weights)
    write_tensors(tmp_path / "w.safetensors", tensors, read_tensors(find_model("base").weights)[1])
    with pytest.raises(ModelError, match="do not fit"):
        load_network(tmp_path / "w.safetensors")
