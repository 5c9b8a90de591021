import cv2
import numpy as np
import pytest
import torch

from magnet.training.augment import add_lesions, augment, blur, compress, to_grey


@pytest.fixture
def planes(eye):
    """The middle of the sample, as float (3, 256, 256)."""
    torch.manual_seed(0)
    return torch.tensor(eye[224:480, 224:480]).permute(2, 0, 1).float()


def detail(grey):
    return (blur(grey, 1) - blur(grey, 4)).numpy()


def test_grey_is_the_runtimes(planes, eye):
    expected = cv2.cvtColor(eye[224:480, 224:480], cv2.COLOR_RGB2GRAY)
    np.testing.assert_allclose(to_grey(planes), expected, atol=0.51)


def test_views_differ_and_stay_in_range_with_their_vessels_dark_and_in_place(planes, eye_mask):
    before, vessel = planes.clone(), eye_mask[224:480, 224:480]
    views = [augment(planes, np.random.default_rng(seed)) for seed in range(40)]
    assert torch.equal(planes, before)
    assert np.std([view.mean() for view in views]) > 10
    for view in views:
        assert view.min() >= 0 and view.max() <= 255
        shifts = (0, 2, -2)
        depths = [detail(view)[np.roll(vessel, shift, (0, 1))].mean() for shift in shifts]
        assert depths[0] == min(depths) < 0


def test_a_seed_decides_the_view(planes):
    def view(seed):
        torch.manual_seed(seed)
        return augment(planes, np.random.default_rng(seed))

    assert torch.equal(view(1), view(1)) and not torch.equal(view(1), view(2))


@pytest.mark.parametrize("sigma", [0.4, 1.3, 3])
def test_blur_is_gaussian(planes, sigma):
    side = 2 * int(np.ceil(2.5 * sigma)) + 1
    grey = to_grey(planes)
    expected = cv2.GaussianBlur(grey.numpy(), (side, side), sigma, borderType=cv2.BORDER_REPLICATE)
    np.testing.assert_allclose(blur(grey, sigma), expected, atol=1e-3)


def test_lesions_are_bright_or_dark_and_leave_most_of_the_picture_alone():
    torch.manual_seed(0)
    greys = torch.full((20, 128, 128), 100.0)
    for seed, grey in enumerate(greys):
        add_lesions(grey, np.random.default_rng(seed))
    assert greys.max() > 130 and greys.min() < 85
    assert 0.9 < (greys == 100).float().mean() < 0.999


def test_compression_loses_more_as_it_coarsens_and_keeps_each_blocks_mean(planes):
    grey = to_grey(planes)
    errors = [compress(grey, coarseness) - grey for coarseness in (1e-3, 1, 6)]
    assert errors[0].abs().max() < 0.01 and errors[1].std() < errors[2].std()
    assert torch.nn.functional.avg_pool2d(errors[2][None], 8).abs().max() < 0.4
