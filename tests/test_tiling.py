import numpy as np
import pytest
import torch
from helpers import framed_disc

from magnet import Segmenter
from magnet.model.finding import SHIPPED, find_model
from magnet.model.geometry import MAX_TILE, steady_canvas
from magnet.model.spec import ModelSpec, NetworkConfig, Preprocessing
from magnet.network.weights import load_network
from magnet.runtime.preprocess import prepare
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


def cameras(eye):
    """A square frame, a 4:3 one, and 3:2 ones that cut the disc off, upright and turned."""
    cut = np.pad(eye[105:-105], ((0, 0), (20, 20), (0, 0)))
    return [eye, np.pad(eye, ((0, 0), (118, 118), (0, 0))), cut, np.rot90(cut).copy()]


@pytest.mark.parametrize("name", SHIPPED)
@pytest.mark.parametrize("camera", range(4))
def test_a_blink_does_not_change_the_shape_that_the_network_sees(eye, monkeypatch, name, camera):
    """A backend would compile again for another."""
    frame, shapes = cameras(eye)[camera], set()

    def infer(segmenter, batch):
        shapes.add(batch.shape)
        return batch

    monkeypatch.setattr(Segmenter, "_infer", infer)
    frames = [frame, 0 * frame]
    for share in (0.1, 0.25, 0.4, 0.55):
        frames.append(frame.copy())
        frames[-1][: int(share * len(frame))] = 0
    with Segmenter(name) as segmenter:
        working_shapes = {segmenter.segment(item).logits.shape for item in frames}
    assert len(working_shapes) > 3 and len(shapes) == 1


@pytest.mark.parametrize("seed", range(40))
def test_a_frames_canvas_holds_its_working_image(seed):
    rng = np.random.default_rng(seed)
    spec = ModelSpec("test", preprocessing=Preprocessing(int(rng.integers(96, 900))))
    frame = framed_disc(seed)[0][: rng.integers(40, 1200), : rng.integers(40, 1200)]
    prepared = prepare(frame, spec.preprocessing)
    canvas = steady_canvas(spec, frame.shape, prepared.scale)
    found = dense_logits(lambda batch: batch, prepared.image, spec.network, canvas)
    np.testing.assert_array_equal(found, prepared.image)
