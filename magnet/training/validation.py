"""Scores a network on held-out photographs, and picks its threshold there."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import nn

from magnet.io.datasets import spread
from magnet.model.spec import ModelSpec
from magnet.runtime.preprocess import Prepared, prepare
from magnet.runtime.tiling import dense_logits
from magnet.training.teaching import Example

_THRESHOLDS = np.arange(20, 81) / 100
_EVEN_ODDS = 0.5
_LEAST_VOTERS = 5  # training photographs make up the number, so that no one photograph decides
_VOTES_FOR_EVEN_ODDS = 2

_Case = tuple[Prepared, np.ndarray]  # a working image, and its label


class Validator:
    def __init__(
        self, samples: Mapping[Example, float], training: Sequence[Example], spec: ModelSpec
    ) -> None:
        """`samples` are scored. Some of `training` may join them in choosing the threshold."""
        self._config, self._weights = spec.network, [*samples.values()]
        extra_voters = spread(training, max(0, _LEAST_VOTERS - len(samples)))
        self._held_out = [_case(sample, spec) for sample in samples]
        self._extra_voters = [_case(sample, spec) for sample in extra_voters]

    def best_threshold(self, network: nn.Module) -> tuple[float, float]:
        """The mean of the photographs' best thresholds, drawn towards 0.5, and the Dice there."""
        dice = self._scores(network, [*self._held_out, *self._extra_voters], _THRESHOLDS)
        has_a_best = dice.max(axis=1) > 0
        votes = np.where(has_a_best, _THRESHOLDS[dice.argmax(axis=1)], _EVEN_ODDS)
        weights = [*self._weights, *[1] * len(self._extra_voters), _VOTES_FOR_EVEN_ODDS]
        wanted = np.average([*votes, _EVEN_ODDS], weights=weights)
        chosen = np.abs(_THRESHOLDS - wanted).argmin()
        return float(_THRESHOLDS[chosen]), self._mean(dice[:, chosen])

    def dice(self, network: nn.Module, threshold: float) -> float:
        return self._mean(self._scores(network, self._held_out, np.array([threshold]))[:, 0])

    def _mean(self, dice: np.ndarray) -> float:
        """Over the held-out photographs. Pooling pixels would let the largest of them decide."""
        return float(np.average(dice[: len(self._held_out)], weights=self._weights))

    @torch.no_grad()
    def _scores(
        self, network: nn.Module, cases: Sequence[_Case], thresholds: np.ndarray
    ) -> np.ndarray:
        """Dice, by photograph and threshold."""
        device = next(network.parameters()).device
        cuts = np.log(thresholds / (1 - thresholds))

        def infer(batch: np.ndarray) -> np.ndarray:
            return network(torch.from_numpy(batch).to(device)).cpu().numpy()

        def above(logits: np.ndarray) -> np.ndarray:
            return logits.size - np.searchsorted(np.sort(logits), cuts, side="right")

        scores = []
        for prepared, label in cases:
            placement = prepared.placement
            logits = placement.scale_back(dense_logits(infer, prepared.image, self._config))
            inside = placement.inside()
            shared = above(logits[inside & label[placement.fov.box]])
            scores.append(2 * shared / np.maximum(above(logits[inside]) + label.sum(), 1))
        return np.array(scores)


def _case(sample: Example, spec: ModelSpec) -> _Case:
    rgb, label = sample.load()
    return prepare(rgb, spec.preprocessing), label
