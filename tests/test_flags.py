import numpy as np
import pytest
from helpers import NONSENSE, magnet, records

from magnet.io.datasets import open_dataset
from magnet.io.images import read_image, write_image


@pytest.mark.parametrize("name", NONSENSE)
def test_nonsense_is_flagged(fast, eye, name):
    assert set(fast.segment(NONSENSE[name](eye)).flags) - {"low_resolution"}


def test_the_reason_reaches_the_record_the_summary_and_the_overlay(tmp_path, eye):
    write_image(tmp_path / "cat.png", NONSENSE["chelsea"](eye))
    output = magnet("segment", tmp_path / "cat.png", "-o", tmp_path, "--model", "fast", "--overlay")
    (record,) = records(tmp_path)
    assert record["status"] == "flagged" and "not_retina" in record["reason"]
    assert "not_retina" in output and "1 flagged" in output
    banner = read_image(tmp_path / record["overlay"])[2, -20:]
    assert np.abs(banner - np.array([170, 0, 0])).max() < 30


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame[..., 1],
        lambda frame: frame // 4,
        lambda frame: frame[110:-110, 130:-130],
    ],
    ids=["red-free", "dark", "borderless"],
)
def test_an_unseen_camera_is_seldom_flagged(data, fast, change):
    frames = [change(read_image(sample.image)) for sample in open_dataset(data / "STARE").samples]
    assert sum(bool(fast.segment(frame).flags) for frame in frames) <= len(frames) / 20
