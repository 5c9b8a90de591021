import numpy as np
import pytest
import torch

from magnet import Segmenter
from magnet.model.finding import SHIPPED, find_model
from magnet.model.geometry import MAX_TILE
from magnet.model.spec import NetworkConfig
from magnet.network.weights import load_network
from magnet.runtime.tiling import dense_logits, patch_logits


@pytest.mark.parametrize("seed", range(25))
def test_patches_stitch_back_to_the_image(seed):
    rng = np.random.default_rng(seed)
    image = rng.random(rng.integers(1, 150, 2), np.float32)
    stride, batch, shapes = int(rng.integers(3, 49)), int(rng.integers(1, 40)), set()

    def identity(patches):
        shapes.add(patches.shape)
        return patches

    np.testing.assert_allclose(patch_logits(identity, image, 48, stride, batch), image, atol=1e-5)
    assert shapes == {(batch, 1, 48, 48)}


def test_blending_hides_errors_at_patch_borders():
    def wrong_at_borders(patches):
        return np.pad(patches[..., 2:-2, 2:-2] * 0, [(0, 0)] * 2 + [(2, 2)] * 2, constant_values=1)

    error = patch_logits(wrong_at_borders, np.zeros((192, 192), np.float32), 48, 16, 8)
    assert error[32:-32, 32:-32].max() < 0.02  # a plain average would leave 0.56


@pytest.mark.parametrize("seed", range(25))
def test_tiles_cover_any_image_with_bounded_shapes(seed):
    rng = np.random.default_rng(seed)
    image = rng.random(rng.integers(1, 3000, 2), np.float32)
    config, shapes = NetworkConfig(stem_stride=1 + seed % 2), set()

    def identity(tile):
        shapes.add(tile.shape[2:])
        return tile

    np.testing.assert_array_equal(dense_logits(identity, image, config), image)
    (shape,) = shapes
    assert all(side % 64 == 0 and config.patch <= side <= MAX_TILE for side in shape)


@pytest.mark.parametrize("name", SHIPPED)
@pytest.mark.parametrize("turns", [0, 1])
def test_tiles_leave_no_seam(name, turns):
    network, spec = load_network(find_model(name).weights)
    image = np.rot90(
        np.random.default_rng(0).random((100, 120 * spec.network.halo // 28), np.float32), turns
    )

    @torch.no_grad()
    def infer(tile):
        return network(torch.from_numpy(tile)).numpy()

    tiled = dense_logits(infer, image, spec.network, max_tile=20 * spec.network.cell)
    np.testing.assert_allclose(tiled, dense_logits(infer, image, spec.network), atol=1e-4)


def test_a_frame_larger_than_a_tile_is_segmented(eye, eye_mask):
    with Segmenter("fast", diameter=1280) as segmenter:
        mask = segmenter.segment(eye).mask
    assert (mask & eye_mask).sum() > 0.7 * eye_mask.sum()
