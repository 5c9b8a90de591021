"""Frame-to-mask latency and parity for each model, backend, precision and mode at hand."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

from magnet.benchmarks.agreement import agreement
from magnet.benchmarks.footprint import footprint
from magnet.benchmarks.lineup import BASELINE, Entry, Lineup, line_up
from magnet.benchmarks.photographs import Photographs, pooled_dice
from magnet.benchmarks.rivals import OnnxRival
from magnet.benchmarks.sweep import sweep as sweep_settings
from magnet.benchmarks.timing import Contender, Laps, race
from magnet.bundle import Bundle, Reference
from magnet.images import StrPath, read_image
from magnet.metrics import sigmoid
from magnet.models import SHIPPED, find_model
from magnet.runtime.machine import describe_machine
from magnet.runtime.preprocess import prepare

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
    on_stage: Callable[[str], None] = lambda stage: None,
    **settings: Any,
) -> Measured:
    """`settings` are `Segmenter`'s options. `against` and `rivals` join the same race."""
    photographs = Photographs.pick(images, count)
    frames, paths = photographs.frames, cycle(photographs.paths)
    with ExitStack() as stack:
        on_stage("loading and warming up")
        lineups = [line_up(stack, settings | {"model": model}) for model in models]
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
        "notes": _int8_notes(rows),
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
    truths = {entry.segmenter.mode: laps[entry] for entry in lineup.entries if entry.is_truth}
    baseline = next((laps[e].summary()["p50_ms"] for e in lineup.entries if e.name == BASELINE), 0)
    rows, drawings = [], []
    for entry in lineup.entries:
        segmenter, timing = entry.segmenter, laps[entry].summary()
        on_stage(f"checking {segmenter.spec.name} {entry.name}")
        timing["stages"]["decode"] = {
            k: v for k, v in decode.summary().items() if k.endswith("_ms")
        }
        truth = truths.get(segmenter.mode)
        parity, drawing = _parity(entry, laps[entry], truth, photographs)
        # Patches are timed above; without overlap, the new process is done nine times sooner.
        lean = entry.settings | {"stride": segmenter.spec.network.patch}
        row = {"name": entry.name, "deployed": entry is lineup.deployed, **segmenter.describe()}
        row |= timing | footprint(photographs.paths[0], lean) | {"parity": parity}
        row |= {"file_bytes": segmenter.file_bytes, "speedup": baseline / row["p50_ms"] or None}
        if photographs.labels:
            row["label_dice"] = _label_dice(laps[entry], photographs.labels)
            if truth:
                row["label_dice_change"] = row["label_dice"] - _label_dice(
                    truth, photographs.labels
                )
        rows.append(row)
        if drawing and parity:
            worst = parity["worst"]
            caption = (
                f"{row['model']} {entry.name}, {worst['photograph']}: Dice {worst['dice']:.4f}"
            )
            drawings.append((worst["dice"], caption, drawing))
    return rows, {caption: png for _, caption, png in sorted(drawings)[:1]}


def _parity(
    entry: Entry, laps: Laps, truth: Laps | None, photographs: Photographs
) -> tuple[Row | None, bytes | None]:
    segmenter, spec = entry.segmenter, entry.segmenter.spec
    if entry.is_truth:
        return None, None
    if truth:
        images = [prepare(frame, spec.preprocessing).image for frame in photographs.frames]
        references = [
            Reference(path.name, image, sigmoid(result.logits))
            for path, image, result in zip(photographs.paths, images, truth.results, strict=True)
        ]
        logits = [result.logits for result in laps.results]
        if "device" in laps.stages[0]:  # it made its own working image, which is not this one
            logits = [segmenter.logits(image) for image in images]
    else:
        bundle = find_model(entry.settings["model"]).bundle
        stored = Bundle(bundle).references() if bundle else ()
        references = [item for item in stored if item.mode == segmenter.mode]
        logits = [segmenter.logits(item.image, spec.network.patch) for item in references]
    figures, drawing = agreement(references, logits, segmenter.precision, spec)
    return figures | {"against": "PyTorch" if truth else "the bundle's reference outputs"}, drawing


def _label_dice(laps: Laps, labels: list[Any]) -> float:
    return pooled_dice([result.mask for result in laps.results], labels)


def _failures(rows: list[Row], budget_ms: float | None) -> list[str]:
    failures = []
    for row in rows:
        name = f"{row['model']} {row['name']}"
        if row["parity"] and row["parity"]["failure"]:
            failures.append(f"{name} is beyond tolerance: {row['parity']['failure']}")
        if row["deployed"] and budget_ms is not None and row["p99_ms"] > budget_ms:
            failures.append(f"{name} has a p99 of {row['p99_ms']:.1f} ms, over {budget_ms:g} ms")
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
