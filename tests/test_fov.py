import cv2
import numpy as np
import pytest
from helpers import barred_and_marked, dice, framed_disc, on_a_page

from magnet.io.datasets import open_dataset
from magnet.io.images import read_image
from magnet.runtime.fov import find_fov


def whole(fov, shape):
    mask = np.zeros(shape[:2], bool)
    mask[fov.box] = fov.inside(fov.shape)
    return mask


def found_field(frame):
    return whole(find_fov(frame), frame.shape)


@pytest.mark.parametrize("seed", range(60))
def test_finds_a_disc_however_it_is_framed(seed):
    frame, truth, radius = framed_disc(seed)
    fov = find_fov(frame)
    assert fov.diameter == pytest.approx(2 * radius, rel=0.02)
    assert dice(whole(fov, frame.shape), truth) > 0.98


@pytest.mark.parametrize("turns", range(4))
def test_a_bright_bar_at_the_side_is_not_the_surround(eye, turns):
    plain = np.pad(eye, ((0, 0), (60, 0), (0, 0)))
    barred = plain.copy()
    barred[:, :25] = 255
    found = found_field(np.rot90(barred, turns).copy())
    expected = found_field(np.rot90(plain, turns).copy())
    assert dice(found, expected) > 0.995


@pytest.mark.parametrize("seed", range(24))
def test_one_clear_corner_is_enough(eye, seed):
    plain, marked = barred_and_marked(eye, seed)
    assert dice(found_field(plain), found_field(marked)) > 0.995


@pytest.mark.parametrize("seed", range(24))
def test_a_black_surround_on_a_pale_page(eye, seed):
    on_black, on_pale = on_a_page(eye, seed)
    assert dice(found_field(on_black), found_field(on_pale)) > 0.995


@pytest.mark.parametrize("grey", [False, True])
def test_a_picture_without_a_border_is_all_field(eye, grey):
    frame = np.ascontiguousarray(eye[150:550, 120:600, 1] if grey else eye[150:550, 120:600])
    assert found_field(frame).mean() > 0.99


@pytest.mark.parametrize("seed", range(20))
def test_any_frame_gets_a_box_inside_it(seed):
    rng = np.random.default_rng(seed)
    coarse = rng.integers(0, 256, (*rng.integers(1, 6, 2), 3), np.uint8)
    frame = cv2.resize(coarse, (2 ** rng.uniform(0, 11, 2)).astype(int).tolist())
    fov = find_fov(frame)
    assert 0 <= fov.top < fov.bottom <= frame.shape[0]
    assert 0 <= fov.left < fov.right <= frame.shape[1]


@pytest.mark.parametrize(
    ("name", "diameter"), [("CHASE_DB1", 920), ("FIVES", 2010), ("HRF", 3260), ("STARE", 650)]
)
def test_real_cameras(data, name, diameter):
    for sample in open_dataset(data / name).samples[::2]:
        assert find_fov(read_image(sample.image)).diameter == pytest.approx(diameter, rel=0.04)
