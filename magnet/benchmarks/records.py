"""What `magnet bench` finds. `report.json` is a `LatencyReport`."""

from dataclasses import dataclass

from magnet.io.records import Flattened, optional
from magnet.model.parity import Verdict
from magnet.runtime.machine import Machine
from magnet.runtime.result import Setup


@dataclass(frozen=True)
class Percentiles:
    p50_ms: float
    p95_ms: float
    p99_ms: float


@dataclass(frozen=True)
class Timing:
    samples: int
    latency: Flattened[Percentiles]
    frames_per_second: float
    stages: dict[str, Percentiles]


@dataclass(frozen=True)
class Footprint:
    cold_start_ms: float
    peak_memory_mb: float | None  # only Linux tells


@dataclass(frozen=True)
class WorstPhotograph:
    photograph: str
    dice: float


@dataclass(frozen=True, kw_only=True)
class Agreement:
    """A row's parity, also in vessel terms."""

    verdict: Flattened[Verdict]
    centreline_dice: float | None = optional()  # these two need a frame that is not flat
    worst: WorstPhotograph | None = optional()
    against: str


@dataclass(frozen=True, kw_only=True)
class Row:
    """One model, in one backend, precision and mode."""

    name: str
    deployed: bool  # whether `magnet segment` would run this
    setup: Flattened[Setup]
    timing: Flattened[Timing]
    footprint: Flattened[Footprint]
    parity: Agreement | None
    file_bytes: int
    speedup: float | None  # over the patch baseline
    label_dice: float | None = optional()
    label_dice_change: float | None = optional()  # from PyTorch's

    @property
    def title(self) -> str:
        return f"{self.setup.model} {self.name}"


@dataclass(frozen=True, kw_only=True)
class RivalRow:
    """Of a caller's own contender, only the name and the timing are known."""

    name: str
    backend: str | None = optional()
    device: str | None = optional()
    precision: str | None = optional()
    file_bytes: int | None = optional()
    timing: Flattened[Timing]


@dataclass(frozen=True)
class Unavailable:
    model: str
    name: str
    reason: str


@dataclass(frozen=True)
class SweepPoint:
    setup: Flattened[Setup]
    latency: Flattened[Percentiles]
    dice: float


@dataclass(frozen=True, kw_only=True)
class LatencyReport:
    passed: bool
    failures: list[str]
    notes: list[str]
    date: str
    data: str
    photographs: list[str]
    threads: int
    budget_ms: float | None
    frames: list[str]  # their sizes
    labelled: bool
    machine: Machine
    rows: list[Row]
    rivals: list[RivalRow]
    unavailable: list[Unavailable]
    sweep: list[SweepPoint]

    @property
    def deployed_rows(self) -> list[Row]:
        return [row for row in self.rows if row.deployed]
