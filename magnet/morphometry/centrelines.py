"""Centreline Dice (Shit et al., 2021), in which a capillary counts as much as an artery."""

from dataclasses import astuple, dataclass

import numpy as np

from magnet.morphometry.thinning import thin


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
