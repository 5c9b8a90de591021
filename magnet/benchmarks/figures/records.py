"""What `magnet bench --gpu-figures` finds. Its `report.json` is a `FiguresReport`."""

from dataclasses import dataclass
from warnings import WarningMessage

from magnet.benchmarks.records import Agreement, Timing
from magnet.errors import MagnetWarning
from magnet.io.records import optional
from magnet.runtime.machine import Machine
from magnet.runtime.result import Setup


@dataclass(frozen=True, kw_only=True)
class Figure:
    """One row, as far as it got. A network alone has no setup and no masks."""

    name: str
    setup: Setup | None = optional()
    how: str | None = optional()  # what else decides its speed
    build_seconds: float | None = optional()  # of its engines
    first_seconds: float | None = optional()  # from opening the model to its first result
    timing: Timing | None = optional()
    network_with_copies_ms: float | None = optional()  # the median, from host memory and back
    parity: Agreement | None = optional()  # on the same working image as the reference
    frame_dice: float | None = optional()  # of whole masks, so also of a GPU's preprocessing
    notes: tuple[str, ...] = optional(())  # the backend's warnings, such as of a slower path
    failures: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ratio:
    """Of two rows' frames a second."""

    name: str
    over: str
    times: float


@dataclass(frozen=True, kw_only=True)
class FiguresReport:
    passed: bool
    rehearsal: bool  # on the CPU
    date: str
    device: str
    gpu: str | None
    driver: str | None
    triton: str | None
    frame: str  # its size
    seconds: float  # of the whole run
    machine: Machine
    rows: list[Figure]
    ratios: list[Ratio]
    unavailable: dict[str, str]  # the reason for each backend that this machine lacks

    @property
    def failures(self) -> list[str]:
        return [f"{row.name}: {failure}" for row in self.rows for failure in row.failures]


def notes_from(warned: list[WarningMessage]) -> tuple[str, ...]:
    """magnet's own warnings, each once."""
    ours = [item for item in warned if issubclass(item.category, MagnetWarning)]
    return tuple(dict.fromkeys(str(item.message) for item in ours))
