"""What is known of the public data sets: their splits, second observers and fields of view."""

import glob
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from magnet.io.listing import is_image
from magnet.io.pairing import Pair

_STARE_FIRST_TEST = 162


@dataclass(frozen=True)
class PublicSet:
    name: str
    label: str  # a regular expression for a label's path under its home, without the suffix
    split: Callable[[str], str | None] = lambda stem: None  # where no folder's name gives it
    # Files that a copy may lack, as patterns of the stem and of its part before any "_".
    second_label: str | None = None
    fov_mask: str | None = None


def _train_up_to(last: int) -> Callable[[str], str]:
    return lambda stem: "train" if int(re.findall(r"\d+", stem)[0]) <= last else "test"


_SETS = (
    PublicSet("CHASE_DB1", r"(.*/)?Image_\d\d[LR]_1stHO", _train_up_to(10), "{stem}_2ndHO.*"),
    PublicSet("HRF", r"manual1/\d\d_(h|g|dr)", _train_up_to(5), fov_mask="mask/{stem}_mask.*"),
    PublicSet(
        "STARE",
        r"labels-ah/im\d{4}\.ah",
        _train_up_to(_STARE_FIRST_TEST - 1),
        "labels-vk/{stem}.vk.*",
    ),
    PublicSet("FIVES", r"Ground truth/[^/]+"),
    PublicSet(
        "DRIVE",
        r"1st_manual/[^/]+_manual1",
        second_label="2nd_manual/{number}_manual2.*",
        fov_mask="mask/{stem}_mask.*",
    ),
)
SAME_EYE = {("FIVES", "23_A"): "22_A"}


def recognise(pair: Pair) -> PublicSet | None:
    label = pair.label.relative_to(pair.home).with_suffix("").as_posix()
    return next((known for known in _SETS if re.fullmatch(known.label, label)), None)


def companion(pair: Pair, pattern: str | None) -> Path | None:
    """The file that one of a `PublicSet`'s patterns gives for this photograph, if it is there."""
    if pattern is None:
        return None
    stem = pair.image.stem
    name = pattern.format(stem=glob.escape(stem), number=glob.escape(stem.split("_")[0]))
    return min(filter(is_image, pair.home.glob(name)), default=None)
