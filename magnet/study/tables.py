"""The paper's tables, with its figures in brackets beside ours."""

import math
import statistics
from collections.abc import Sequence

from magnet.benchmarks.scores import Metrics
from magnet.reports.pages import Table, figure
from magnet.study import published
from magnet.study.records import FinishedRun
from magnet.study.runs import MAIN

_GROUPS = {
    "Ablations": ("unet", "no-hcf", "no-gae", "no-mff", MAIN),
    "Attention": ("se", "cbam", "gc", MAIN),
    "Other networks": ("unet", "attention-unet", "sa-unet", MAIN),
}
_HEADER = ["AUC", "specificity", "sensitivity", "accuracy", "Dice"]
_STUDENTS_T = {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78}  # at 95%, by the number of seeds


def make_tables(runs: Sequence[FinishedRun], set_names: Sequence[str]) -> dict[str, Table]:
    tables = {}
    for group, variants in _GROUPS.items():
        for name in set_names:
            table = _comparison(runs, name, variants)
            if len(table) > 1:
                tables[f"{group}, {name}"] = table
    tables["Cross-dataset"] = _cross(runs, set_names)
    tables["Parameters"] = _parameters(runs)
    return tables


def _seeds(runs: Sequence[FinishedRun], trained: str, variant: str, tested: str) -> list[Metrics]:
    """The metrics of each seed that is finished."""
    return [
        run.scores.tests[tested].pooled.metrics
        for run in runs
        if run.dataset == trained and run.variant == variant and tested in run.scores.tests
    ]


def _cells(seeds: Sequence[Metrics], papers: Sequence[float | None] | None) -> list[str]:
    cells = []
    for metric, paper in zip(published.COLUMNS, papers or [None] * len(_HEADER), strict=True):
        values = [getattr(seed, metric) for seed in seeds]
        known = [value for value in values if value is not None]
        ours = figure(statistics.mean(known) if known else None)
        cells.append(f"{ours} ({paper:.4f})" if paper else ours)
    return cells


def _comparison(runs: Sequence[FinishedRun], name: str, variants: Sequence[str]) -> Table:
    main_dice = [seed.dice for seed in _seeds(runs, name, MAIN, name)]
    table = [["", *_HEADER, "Dice against the main model"]]
    for variant in variants:
        seeds = _seeds(runs, name, variant, name)
        if not seeds:
            continue
        if variant == MAIN:
            remark = "seeds: " + ", ".join(map(figure, main_dice))
        else:
            remark = _difference(seeds[0].dice, main_dice)
        papers = published.SCORES.get(name, {}).get(variant)
        table.append([variant, *_cells(seeds, papers), remark])
    return table


def _difference(dice: float, main_dice: Sequence[float]) -> str:
    """It is noise if it lies within the 95% prediction interval for one more seed."""
    count = len(main_dice)
    if not count:
        return ""
    change = dice - statistics.mean(main_dice)
    if count == 1:
        return f"{change:+.4f}, unknown"
    students_t = _STUDENTS_T[min(count, max(_STUDENTS_T))]
    noise = students_t * statistics.stdev(main_dice) * math.sqrt(1 + 1 / count)
    return f"{change:+.4f}, {'noise' if abs(change) <= noise else 'real'}"


def _cross(runs: Sequence[FinishedRun], names: Sequence[str]) -> Table:
    table = [["trained on", "tested on", *_HEADER]]
    pairs = [(trained, tested) for trained in names for tested in names if trained != tested]
    for trained, tested in dict.fromkeys([*pairs, *published.CROSS]):
        seeds = _seeds(runs, trained, MAIN, tested)
        table.append([trained, tested, *_cells(seeds, published.CROSS.get((trained, tested)))])
    return table


def _parameters(runs: Sequence[FinishedRun]) -> Table:
    counts = {run.variant: run.scores.parameters for run in runs}
    table = [["", "ours", "the paper's"]]
    for variant, count in counts.items():
        table.append([variant, f"{count:,}", published.PARAMETERS.get(variant, "")])
    return table
