import runpy
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from helpers import write_set

from magnet.io.datasets import open_dataset

TOOL = Path(__file__).parent.parent / "tools" / "align_labels.py"


def test_training_labels_are_moved_back_and_the_test_part_is_left_out(tmp_path, eye, eye_mask):
    off = np.roll(eye_mask, (2, -1), (0, 1))
    write_set(tmp_path / "set" / "train", eye, off, "a")
    write_set(tmp_path / "set" / "test", eye, off, "b")
    arguments = [str(tmp_path / "set"), str(tmp_path / "copy"), "--model", "fast"]
    tool = runpy.run_path(str(TOOL))["main"]
    assert "a.jpg: 1 right, -2 down" in CliRunner().invoke(tool, arguments).output
    (sample,) = open_dataset(tmp_path / "copy").samples
    assert np.array_equal(sample.load()[1][3:-3, 3:-3], eye_mask[3:-3, 3:-3])
    assert "exists" in CliRunner().invoke(tool, arguments).output
