"""Scores a network on held-out photographs, and picks its threshold there."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

from magnet.datasets import Sample
from magnet.runtime.preprocess import prepare
from magnet.runtime.tiling import dense_logits
from magnet.spec import ModelSpec

_THRESHOLDS = np.arange(20, 81) / 100


class Validator:
    def __init__(self, samples: Mapping[Sample, float], spec: ModelSpec) -> None:
        self._config, self._weights = spec.network, [*samples.values()]
        loaded = (sample.load() for sample in samples)
        self._cases = [(prepare(rgb, spec.preprocessing), label) for rgb, label in loaded]

    def best_threshold(self, network: nn.Module) -> tuple[float, float]:
        """The threshold with the best Dice, and that Dice."""
        dice = self._scores(network, _THRESHOLDS)
        return float(_THRESHOLDS[dice.argmax()]), float(dice.max())

    def dice(self, network: nn.Module, threshold: float) -> float:
        return float(self._scores(network, np.array([threshold]))[0])

    @torch.no_grad()
    def _scores(self, network: nn.Module, thresholds: np.ndarray) -> np.ndarray:
        """Weighted mean Dice. Pooling pixels would let the camera with most of them decide."""
        device = next(network.parameters()).device
        cuts = np.log(thresholds / (1 - thresholds))

        def infer(batch: np.ndarray) -> np.ndarray:
            return network(torch.from_numpy(batch).to(device)).cpu().numpy()

        def above(logits: np.ndarray) -> np.ndarray:
            return logits.size - np.searchsorted(np.sort(logits), cuts, side="right")

        scores = []
        for prepared, label in self._cases:
            placement = prepared.placement
            logits = placement.scale_back(dense_logits(infer, prepared.image, self._config))
            inside = placement.inside()
            shared = above(logits[inside & label[placement.fov.box]])
            scores.append(2 * shared / np.maximum(above(logits[inside]) + label.sum(), 1))
        return np.asarray(np.average(scores, 0, self._weights))
