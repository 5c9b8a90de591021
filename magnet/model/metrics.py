"""Probabilities, and agreement between masks."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Overlap:
    """Pixel counts behind a Dice score. Adding them pools photographs."""

    shared: int = 0
    total: int = 0

    @classmethod
    def of(cls, first: np.ndarray, second: np.ndarray) -> "Overlap":
        total = np.count_nonzero(first) + np.count_nonzero(second)
        return cls(int(np.count_nonzero(first & second)), int(total))

    def __add__(self, other: "Overlap") -> "Overlap":
        return Overlap(self.shared + other.shared, self.total + other.total)

    @property
    def dice(self) -> float:
        """Two empty masks agree, and score 1."""
        return 2 * self.shared / self.total if self.total else 1.0


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)  # unlike exp, tanh cannot overflow
