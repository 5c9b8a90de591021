"""Frame-to-mask latency and parity for each model, backend, precision and mode at hand."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import cycle
from pathlib import Path
from typing import Any

from magnet.benchmarks import budget, findings
from magnet.benchmarks.differences import MaskPair
from magnet.benchmarks.footprint import footprint
from magnet.benchmarks.lineup import Entry, Lineup, line_up, warm
from magnet.benchmarks.photographs import Photographs
from magnet.benchmarks.records import LatencyReport, Percentiles, RivalRow, Row, SweepPoint
from magnet.benchmarks.rivals import OnnxRival, open_rivals
from magnet.benchmarks.sweep import sweep as sweep_settings
from magnet.benchmarks.timing import Contender, Laps, race
from magnet.benchmarks.truth import Truth, agreement_of, find_truths, weights_of
from magnet.io.images import StrPath, read_image
from magnet.io.records import Json, to_json
from magnet.model.finding import SHIPPED
from magnet.runtime.machine import describe_machine


@dataclass(frozen=True)
class Measured:
    record: LatencyReport
    pictures: dict[str, bytes]  # each model's worst differences, by caption

    @property
    def report(self) -> Json:
        """As `report.json` has it."""
        return to_json(self.record)


def bench(
    models: Sequence[StrPath] = SHIPPED,
    images: Path | None = None,
    *,
    count: int = 3,
    seconds: float = 15,
    against: Sequence[Path] = (),
    rivals: Sequence[Contender] = (),
    sweep: bool = False,
    budget_ms: float | None = None,
    weights: StrPath | None = None,
    on_stage: Callable[[str], None] = lambda stage: None,
    **settings: Any,
) -> Measured:
    """`settings` are `Segmenter`'s options. `against` and `rivals` join the same race.

    `weights` are those that a bundle was exported from, for PyTorch to run beside it.
    """
    photographs = Photographs.pick(images, count)
    with ExitStack() as stack:
        on_stage("loading and warming up")
        lineups = [
            line_up(stack, settings | {"model": model}, weights_of(model, weights))
            for model in models
        ]
        threads = lineups[0].deployed.segmenter.threads
        run = _Benchmark(lineups, photographs, on_stage)
        rival_rows = run.time([*rivals, *open_rivals(against, threads)], seconds)
        if budget_ms is not None:
            run.sample_for(budget_ms)
        rows = [row for lineup in lineups for row in run.rows_of(lineup)]
        swept = run.sweep(seconds) if sweep else []

    failures = findings.failures(rows, budget_ms)
    report = LatencyReport(
        passed=not failures,
        failures=failures,
        notes=[*findings.int8_notes(rows), *run.notes],
        date=datetime.now().astimezone().isoformat(timespec="seconds"),
        data=photographs.source,
        photographs=[path.name for path in photographs.paths],
        threads=threads,
        budget_ms=budget_ms,
        frames=[f"{frame.shape[1]}x{frame.shape[0]}" for frame in photographs.frames],
        labelled=photographs.labels is not None,
        machine=describe_machine(),
        rows=rows,
        rivals=rival_rows,
        unavailable=[missing for lineup in lineups for missing in lineup.unavailable],
        sweep=swept,
    )
    return Measured(report, run.pictures)


class _Benchmark:
    """Call `time` first."""

    def __init__(
        self, lineups: list[Lineup], photographs: Photographs, on_stage: Callable[[str], None]
    ) -> None:
        self.notes: list[str] = []
        self.pictures: dict[str, bytes] = {}
        self._lineups = lineups
        self._photographs = photographs
        self._on_stage = on_stage
        self._laps: dict[Entry, Laps] = {}
        self._decoding: Percentiles

    def time(self, rivals: Sequence[Contender | OnnxRival], seconds: float) -> list[RivalRow]:
        """Race every entry, the rivals and decoding alone."""
        frames = self._photographs.frames
        entries = [entry for lineup in self._lineups for entry in lineup.entries]
        for entry in entries:
            warm(entry.segmenter, frames)
        for rival in rivals:
            for frame in frames:
                rival.segment(frame)

        paths = cycle(self._photographs.paths)
        calls: list[Callable[[Any], object]] = [entry.segmenter.segment for entry in entries]
        calls += [rival.segment for rival in rivals]
        calls.append(lambda frame: read_image(next(paths)))
        # Numbered, since two models or rivals may have one name.
        contenders = [Contender(str(number), call) for number, call in enumerate(calls)]
        laps = race(contenders, frames, seconds, lambda done: self._on_stage(f"timing: {done:.0%}"))

        in_order = iter(laps.values())
        self._laps = {entry: next(in_order) for entry in entries}
        rival_rows = [_rival_row(rival, next(in_order)) for rival in rivals]
        self._decoding = next(in_order).timing().latency
        return rival_rows

    def sample_for(self, budget_ms: float) -> None:
        self._on_stage("sampling for the budget")
        for lineup in self._lineups:
            contender = Contender("deployed", lineup.deployed.segmenter.segment)
            laps = self._laps[lineup.deployed]
            budget.sample_enough(laps, contender, self._photographs.frames, budget_ms)

    def rows_of(self, lineup: Lineup) -> list[Row]:
        truths = find_truths(lineup, self._laps, self._photographs)
        if lineup.deployed.segmenter.mode not in truths and not self._photographs.is_sample:
            self.notes.append(
                f"parity of {lineup.deployed.segmenter.spec.name} is not from "
                f"{self._photographs.source}, as the bundle has no FP32 network; pass --weights, "
                "with torch installed"
            )
        baseline = next((entry for entry in lineup.entries if entry.is_baseline), None)
        rows = []
        worst_pairs: dict[str, MaskPair] = {}
        for entry in lineup.entries:
            row, worst = self._row_of(entry, lineup, baseline, truths.get(entry.segmenter.mode))
            rows.append(row)
            if worst:
                worst_pairs[f"{row.title}, {worst.reference.name}: Dice {worst.dice:.4f}"] = worst
        if worst_pairs:
            caption = min(worst_pairs, key=lambda caption: worst_pairs[caption].dice)
            self.pictures[caption] = worst_pairs[caption].draw()
        return rows

    def sweep(self, seconds: float) -> list[SweepPoint]:
        points = []
        for lineup in self._lineups:
            self._on_stage(f"sweeping {lineup.deployed.segmenter.spec.name}")
            share = seconds / len(self._lineups)
            points += sweep_settings(lineup.deployed, self._photographs, share)
        return points

    def _row_of(
        self, entry: Entry, lineup: Lineup, baseline: Entry | None, truth: Truth | None
    ) -> tuple[Row, MaskPair | None]:
        """With the masks of its worst photograph."""
        segmenter = entry.segmenter
        self._on_stage(f"checking {segmenter.spec.name} {entry.name}")
        laps = self._laps[entry]
        timing = laps.timing()
        timing = replace(timing, stages=timing.stages | {"decode": self._decoding})
        agreement, worst = None, None
        if not entry.is_pytorch:
            agreement, worst = agreement_of(entry, laps.results, truth, self._photographs)
        speedup = None
        if baseline:
            speedup = self._laps[baseline].timing().latency.p50_ms / timing.latency.p50_ms
        label_dice = self._photographs.dice_on_labels(laps.results)
        expected_dice = self._photographs.dice_on_labels(truth.results) if truth else None
        change = None if label_dice is None or expected_dice is None else label_dice - expected_dice
        # Patches are timed above; without overlap, the new process is done nine times sooner.
        lean = entry.settings | {"stride": segmenter.spec.network.patch}
        row = Row(
            name=entry.name,
            deployed=entry is lineup.deployed,
            setup=segmenter.describe(),
            timing=timing,
            footprint=footprint(self._photographs.paths[0], lean),
            parity=agreement,
            file_bytes=segmenter.file_bytes,
            speedup=speedup,
            label_dice=label_dice,
            label_dice_change=change,
        )
        return row, worst


def _rival_row(rival: Contender | OnnxRival, laps: Laps) -> RivalRow:
    if isinstance(rival, Contender):
        return RivalRow(name=rival.name, timing=laps.timing())
    return RivalRow(
        name=rival.name,
        backend=rival.backend.name,
        device=rival.backend.device,
        precision=rival.backend.precision,
        file_bytes=rival.file_bytes,
        timing=laps.timing(),
    )
