"""What a study finds: each run's `scores.json`, and the report of them all."""

import json
from dataclasses import dataclass
from pathlib import Path

from magnet.benchmarks.accuracy import Pooled
from magnet.benchmarks.scores import Curve
from magnet.files import write_whole
from magnet.io.records import Flattened, from_json, to_json
from magnet.model.training_record import TrainingRecord
from magnet.reports.pages import Table
from magnet.runtime.machine import Machine

_SCORES_FILE = "scores.json"


@dataclass(frozen=True)
class SetScores:
    """On the whole frames of one set's test part."""

    pooled: Flattened[Pooled]
    roc: Curve


@dataclass(frozen=True)
class RunScores:
    tests: dict[str, SetScores]  # by set
    patches: int
    mode: str
    parameters: int
    training: TrainingRecord | None

    @classmethod
    def read(cls, folder: Path) -> "RunScores | None":
        path = folder / _SCORES_FILE
        return from_json(cls, json.loads(path.read_bytes())) if path.exists() else None

    def write(self, folder: Path) -> None:
        write_whole(folder / _SCORES_FILE, f"{json.dumps(to_json(self))}\n".encode())


@dataclass(frozen=True)
class FinishedRun:
    dataset: str  # that it was trained on
    variant: str
    seed: int
    scores: Flattened[RunScores]


@dataclass(frozen=True, kw_only=True)
class StudyReport:
    patches: int
    share_of_the_papers_budget: float
    mode: str
    finished: str
    machine: Machine
    tables: dict[str, Table]  # by title
    runs: list[FinishedRun]
