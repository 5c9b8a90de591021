"""Opens every backend, precision and mode of a model that this machine has."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from magnet.benchmarks.records import Unavailable
from magnet.runtime.backends import table
from magnet.runtime.backends.selection import UndeliverableError
from magnet.runtime.options import MODES
from magnet.runtime.segmenter import Segmenter
from magnet.runtime.tiling import paper_stride

Settings = dict[str, Any]  # `Segmenter`'s arguments


class _Runner(NamedTuple):
    backend: str
    precision: str


_PYTORCH = _Runner("torch", "fp32")


@dataclass(frozen=True, eq=False)
class Entry:
    segmenter: Segmenter
    settings: Settings  # what opens the same in another process

    @property
    def runner(self) -> _Runner:
        return _Runner(self.segmenter.backend, self.segmenter.precision)

    @property
    def is_pytorch(self) -> bool:
        return self.runner == _PYTORCH

    @property
    def is_baseline(self) -> bool:
        """Whether it runs the network as the paper does."""
        segmenter = self.segmenter
        has_papers_stride = segmenter.stride == paper_stride(segmenter.spec.network.patch)
        return self.is_pytorch and segmenter.mode == "patch" and has_papers_stride

    @property
    def name(self) -> str:
        if self.is_baseline:
            return "patch baseline"
        words = (*self.runner, self.segmenter.device, self.segmenter.mode)
        return " ".join(word for word in words if word not in ("cpu", "dense"))


@dataclass
class Lineup:
    deployed: Entry  # what `magnet segment` would run with the same options
    entries: list[Entry] = field(default_factory=list)
    unavailable: list[Unavailable] = field(default_factory=list)


def line_up(stack: ExitStack, settings: Settings, weights: Path | None) -> Lineup:
    """A named backend, precision or mode narrows it. PyTorch in FP32 joins if it has `weights`."""
    modes = [settings["mode"]] if settings.get("mode") else MODES
    deployed = _enter(stack, settings | {"mode": modes[0]})
    spec = deployed.segmenter.spec
    lineup = Lineup(deployed)
    for mode, runner in product(modes, _runners(settings)):
        if (mode, runner) == (deployed.segmenter.mode, deployed.runner):
            lineup.entries.append(deployed)
            continue
        exact = settings | runner._asdict() | {"mode": mode}
        if runner.backend == _PYTORCH.backend and weights:
            # A bundle may have been exported with another threshold than that of its weights.
            exact |= {"model": weights, "threshold": spec.threshold}
        try:
            lineup.entries.append(_enter(stack, exact))
        except UndeliverableError as error:
            if mode == modes[0]:
                missing = Unavailable(spec.name, " ".join(runner), "; ".join(error.causes))
                lineup.unavailable.append(missing)
    return lineup


def warm(segmenter: Segmenter, frames: list[np.ndarray]) -> None:
    if segmenter.mode == "patch":  # every batch has one shape, so one batch warms it
        segmenter.logits(np.zeros((1, 1), np.float32))
    else:
        for frame in frames:
            segmenter.segment(frame)


def _runners(settings: Settings) -> list[_Runner]:
    """Those in the backends' table that the settings allow."""
    runners = [
        _Runner(row.name, precision)
        for row in table.ROWS
        if settings.get("backend") in (None, "auto", row.name)
        for precision in (*row.precisions, *row.on_request)
        if settings.get("precision") in (None, "auto", precision)
    ]
    return list(dict.fromkeys([*runners, _PYTORCH]))


def _enter(stack: ExitStack, settings: Settings) -> Entry:
    segmenter = stack.enter_context(Segmenter(**settings))
    chosen = {
        "backend": segmenter.backend,
        "precision": segmenter.precision,
        "device": segmenter.device,
    }
    return Entry(segmenter, settings | chosen)
