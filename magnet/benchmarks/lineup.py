"""Opens every backend, precision and mode of a model that this machine has."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from magnet.errors import BackendError
from magnet.runtime import options
from magnet.runtime.segmenter import Segmenter

BASELINE = "patch baseline"


@dataclass(frozen=True, eq=False)
class Entry:
    name: str
    segmenter: Segmenter
    settings: dict[str, Any]  # what opens the same in another process

    @property
    def is_pytorch(self) -> bool:
        return (self.segmenter.backend, self.segmenter.precision) == ("torch", "fp32")

    def warm(self, frames: list[np.ndarray]) -> None:
        if self.segmenter.mode == "patch":  # every batch has one shape, so one batch warms it
            self.segmenter.logits(np.zeros((1, 1), np.float32))
        else:
            for frame in frames:
                self.segmenter.segment(frame)


@dataclass
class Lineup:
    deployed: Entry  # what `magnet segment` would run with the same options
    entries: list[Entry] = field(default_factory=list)
    missing: dict[str, str] = field(default_factory=dict)  # reasons, by name


def line_up(stack: ExitStack, settings: dict[str, Any], weights: Path | None) -> Lineup:
    """A named backend, precision or mode narrows it. PyTorch in FP32 joins if it has `weights`."""
    modes = _narrow(options.MODES, settings.get("mode"))
    deployed = _enter(stack, settings | {"mode": modes[0]})
    backends = _narrow(options.BACKENDS, settings.get("backend"))
    pairs = [*product(backends, _narrow(options.PRECISIONS, settings.get("precision")))]
    lineup, chosen = Lineup(deployed), deployed.settings
    # A bundle may have been exported with another threshold than that of its weights.
    from_weights = {"model": weights, "threshold": deployed.segmenter.spec.threshold}
    for mode, (backend, precision) in product(modes, dict.fromkeys([*pairs, ("torch", "fp32")])):
        exact = {"backend": backend, "precision": precision, "mode": mode}
        if exact.items() <= chosen.items():
            lineup.entries.append(deployed)
            continue
        if backend == "torch" and weights:
            exact |= from_weights
        try:
            lineup.entries.append(_enter(stack, settings | exact))
        except BackendError as error:
            lineup.missing.setdefault(f"{backend} {precision}", brief(error))
    return lineup


def brief(error: BackendError) -> str:
    """The causes, without repeating what was asked for."""
    return "; ".join(line.strip() for line in str(error).split(":", 1)[-1].strip().splitlines())


def _enter(stack: ExitStack, settings: dict[str, Any]) -> Entry:
    segmenter = stack.enter_context(Segmenter(**settings))
    ran = {key: getattr(segmenter, key) for key in ("backend", "precision", "device", "mode")}
    name = " ".join(word for word in ran.values() if word not in ("cpu", "dense"))
    published = segmenter.mode == "patch" and 3 * segmenter.stride == segmenter.spec.network.patch
    is_baseline = published and name.startswith("torch fp32")
    return Entry(BASELINE if is_baseline else name, segmenter, settings | ran)


def _narrow(choices: tuple[str, ...], chosen: str | None) -> list[str]:
    return [chosen] if chosen and chosen != "auto" else [c for c in choices if c != "auto"]
