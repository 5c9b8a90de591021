"""Frame-to-mask latency and parity for each model, backend, precision and mode at hand."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from itertools import cycle
from pathlib import Path
from typing import Any

from magnet.benchmarks import budget
from magnet.benchmarks.footprint import footprint
from magnet.benchmarks.lineup import BASELINE, Entry, Lineup, line_up
from magnet.benchmarks.photographs import Photographs, pooled_dice
from magnet.benchmarks.rivals import OnnxRival
from magnet.benchmarks.sweep import sweep as sweep_settings
from magnet.benchmarks.timing import Contender, Laps, race
from magnet.benchmarks.truth import STORED_OUTPUTS, find_truths, parity_of, weights_of
from magnet.io.images import StrPath, read_image
from magnet.model.finding import SHIPPED
from magnet.runtime.machine import describe_machine
from magnet.runtime.result import Result

Row = dict[str, Any]

_DECODE = "decode alone"
_CLEARLY_FASTER = 0.95


@dataclass(frozen=True)
class Measured:
    report: dict[str, Any]
    pictures: dict[str, bytes]  # each model's worst differences, by caption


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
    frames, paths = photographs.frames, cycle(photographs.paths)
    with ExitStack() as stack:
        on_stage("loading and warming up")
        lineups = [
            line_up(stack, settings | {"model": model}, weights_of(model, weights))
            for model in models
        ]
        threads = lineups[0].deployed.segmenter.threads
        others = {Contender(c.name, c.segment): Row() for c in rivals}
        for path in against:
            rival = OnnxRival(path, threads)
            ran = {key: getattr(rival.backend, key) for key in ("device", "precision")}
            ran |= {"backend": rival.backend.name, "file_bytes": path.stat().st_size}
            name = path.name if len({p.name for p in against}) == len(against) else path
            others[Contender(f"{name} {ran['backend']} {ran['precision']}", rival.segment)] = ran
        entries = [entry for lineup in lineups for entry in lineup.entries]
        for entry in entries:
            entry.warm(frames)
        for contender in others:
            list(map(contender.segment, frames))
        ours = [Contender(f"#{n}", entry.segmenter.segment) for n, entry in enumerate(entries)]
        decode = Contender(_DECODE, lambda frame: read_image(next(paths)))
        laps = race(
            [*ours, *others, decode], frames, seconds, lambda done: on_stage(f"timing: {done:.0%}")
        )
        own_laps = {entry: laps[c.name] for entry, c in zip(entries, ours, strict=True)}
        if budget_ms is not None:
            on_stage("sampling for the budget")
            for lineup in lineups:
                deployed = Contender("deployed", lineup.deployed.segmenter.segment)
                budget.sample_enough(own_laps[lineup.deployed], deployed, frames, budget_ms)
        rows: list[Row] = []
        pictures: dict[str, bytes] = {}
        for lineup in lineups:
            found, drawn = _rows(lineup, own_laps, laps[_DECODE], photographs, on_stage)
            rows, pictures = rows + found, pictures | drawn
        swept = []
        for lineup in lineups if sweep else ():
            on_stage(f"sweeping {lineup.deployed.segmenter.spec.name}")
            swept += sweep_settings(lineup.deployed, photographs, seconds / len(lineups))

    failures = _failures(rows, budget_ms)
    report = {
        "passed": not failures,
        "failures": failures,
        "notes": [*_int8_notes(rows), *_unchecked_notes(rows, photographs)],
        "date": datetime.now().astimezone().isoformat(timespec="seconds"),
        "data": photographs.source,
        "photographs": [path.name for path in photographs.paths],
        "threads": threads,
        "budget_ms": budget_ms,
        "frames": [f"{frame.shape[1]}x{frame.shape[0]}" for frame in frames],
        "labelled": photographs.labels is not None,
        "machine": describe_machine(),
        "rows": rows,
        "rivals": [{"name": c.name, **ran, **laps[c.name].summary()} for c, ran in others.items()],
        "unavailable": [
            {"model": lineup.deployed.segmenter.spec.name, "name": name, "reason": reason}
            for lineup in lineups
            for name, reason in lineup.missing.items()
        ],
        "sweep": swept,
    }
    return Measured(report, pictures)


def _rows(
    lineup: Lineup,
    laps: dict[Entry, Laps],
    decode: Laps,
    photographs: Photographs,
    on_stage: Callable[[str], None],
) -> tuple[list[Row], dict[str, bytes]]:
    truths = find_truths(lineup, laps, photographs)
    baseline = next((laps[e].summary()["p50_ms"] for e in lineup.entries if e.name == BASELINE), 0)
    rows, drawings = [], []
    for entry in lineup.entries:
        segmenter, timing = entry.segmenter, laps[entry].summary()
        on_stage(f"checking {segmenter.spec.name} {entry.name}")
        timing["stages"]["decode"] = {
            k: v for k, v in decode.summary().items() if k.endswith("_ms")
        }
        truth = truths.get(segmenter.mode)
        parity, drawing = parity_of(entry, laps[entry], truth, photographs)
        # Patches are timed above; without overlap, the new process is done nine times sooner.
        lean = entry.settings | {"stride": segmenter.spec.network.patch}
        row = {"name": entry.name, "deployed": entry is lineup.deployed, **segmenter.describe()}
        row |= timing | footprint(photographs.paths[0], lean) | {"parity": parity}
        row |= {"file_bytes": segmenter.file_bytes, "speedup": baseline / row["p50_ms"] or None}
        if photographs.labels:
            row["label_dice"] = _label_dice(laps[entry].results, photographs.labels)
            if truth:
                expected = _label_dice(truth.results, photographs.labels)
                row["label_dice_change"] = row["label_dice"] - expected
        rows.append(row)
        if drawing and parity:
            worst = parity["worst"]
            caption = (
                f"{row['model']} {entry.name}, {worst['photograph']}: Dice {worst['dice']:.4f}"
            )
            drawings.append((worst["dice"], caption, drawing))
    return rows, {caption: png for _, caption, png in sorted(drawings)[:1]}


def _label_dice(results: list[Result], labels: list[Any]) -> float:
    return pooled_dice([result.mask for result in results], labels)


def _failures(rows: list[Row], budget_ms: float | None) -> list[str]:
    failures = []
    for row in rows:
        name = f"{row['model']} {row['name']}"
        if row["parity"] and row["parity"]["failure"]:
            failures.append(f"{name} is beyond tolerance: {row['parity']['failure']}")
        if row["deployed"] and budget_ms is not None and (fault := budget.fault(row, budget_ms)):
            failures.append(f"{name} {fault}")
    if not any(row["parity"] for row in rows):
        failures.append("nothing was compared with PyTorch; time a bundle too")
    return failures


def _int8_notes(rows: list[Row]) -> list[str]:
    return [
        f"{int8['model']} {int8['name']} is no faster than {other['precision']}"
        for int8 in rows
        for other in rows
        if int8["precision"] == "int8" != other["precision"]
        and all(int8[key] == other[key] for key in ("checksum", "backend", "device", "mode"))
        and int8["p50_ms"] > _CLEARLY_FASTER * other["p50_ms"]
    ]


def _unchecked_notes(rows: list[Row], photographs: Photographs) -> list[str]:
    return [
        f"parity of {row['model']} is not from {photographs.source}, as the bundle has no FP32 "
        "network; pass --weights, with torch installed"
        for row in rows
        if row["deployed"] and row["parity"] and not photographs.is_sample
        if row["parity"]["against"] == STORED_OUTPUTS
    ]
