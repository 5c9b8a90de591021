"""Centreline Dice (Shit et al., 2021), in which a capillary counts as much as an artery."""

from dataclasses import astuple, dataclass

import numpy as np

# East, then anticlockwise, as (row, column).
_AROUND = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))


@dataclass(frozen=True)
class Centrelines:
    """Each mask's centreline pixels, and those of them that the other covers. Adding pools."""

    first: int = 0
    first_covered: int = 0
    second: int = 0
    second_covered: int = 0

    @classmethod
    def of(cls, first: np.ndarray, second: np.ndarray) -> "Centrelines":
        return cls.from_cover(second[thin(first)], first[thin(second)])

    @classmethod
    def from_cover(cls, first: np.ndarray, second: np.ndarray) -> "Centrelines":
        """From whether each centreline pixel of each mask is covered."""
        return cls(first.size, int(first.sum()), second.size, int(second.sum()))

    def __add__(self, other: "Centrelines") -> "Centrelines":
        return Centrelines(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def dice(self) -> float:
        """The harmonic mean of the two covered shares. Two empty masks score 1."""
        if not self.first_covered or not self.second_covered:
            return float(not self.first and not self.second)
        return 2 / (self.first / self.first_covered + self.second / self.second_covered)


def thin(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of what Guo and Hall's thinning leaves.

    Only pixels beside a change are looked at again, so the work follows the vessels' area.
    """
    pixels, width = np.pad(mask, 1).view(np.uint8).ravel(), mask.shape[1] + 2
    steps, rules = np.array([row * width + column for row, column in _AROUND]), _rules()
    waiting = np.flatnonzero(pixels.view(bool))
    turn, again, owner = 0, waiting, np.empty(len(pixels), np.int32)
    while waiting.size:
        code = sum(pixels[waiting + step] << bit for bit, step in enumerate(steps))
        removed = waiting[rules[turn % 2][code]]
        pixels[removed] = 0
        beside = (removed[:, None] + steps).ravel()
        beside = beside[pixels[beside] > 0]
        # A pixel needs both of the alternating rules after each change around it.
        again = waiting[code != 255] if turn == 0 else again
        waiting, again, turn = np.concatenate([again[pixels[again] > 0], beside]), beside, turn + 1
        places = np.arange(len(waiting))
        owner[waiting] = places  # drops repeats without sorting
        waiting = waiting[owner[waiting] == places]
    rows, columns = np.divmod(np.flatnonzero(pixels.view(bool)), width)
    return rows - 1, columns - 1


def _rules() -> tuple[np.ndarray, np.ndarray]:
    """For each neighbourhood, whether its centre goes in an even turn, and in an odd one."""
    x = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(bool)
    sides, corners, next_sides = x[::2], x[1::2], np.roll(x[::2], -1, 0)
    joined = (~sides & (corners | next_sides)).sum(0) == 1
    weight = np.minimum((sides | corners).sum(0), (corners | next_sides).sum(0))
    spare = joined & (weight >= 2) & (weight <= 3)
    return spare & ~((x[1] | x[2] | ~x[7]) & x[0]), spare & ~((x[5] | x[6] | ~x[3]) & x[4])
