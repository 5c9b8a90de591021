"""The paper's tables, curves and pictures, with its figures beside ours."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from magnet.reports import pages
from magnet.reports.pages import Table, figure, heading, paragraph
from magnet.reports.plots import Series, line_chart
from magnet.reports.saving import save_report
from magnet.runtime.machine import describe_machine
from magnet.study import published
from magnet.study.pictures import side_by_side
from magnet.study.runs import MAIN, Study
from magnet.training.recipes import PAPER_EPOCHS, PAPER_PATCHES

Record = dict[str, Any]

_GROUPS = {
    "Ablations": ("unet", "no-hcf", "no-gae", "no-mff", MAIN),
    "Attention": ("se", "cbam", "gc", MAIN),
    "Other networks": ("unet", "attention-unet", "sa-unet", MAIN),
}
_HEADER = ["AUC", "specificity", "sensitivity", "accuracy", "Dice"]
_SHOWN_FALSE_RATE = 0.2  # the curves differ only in this corner
# Student's t at 95%, by the number of seeds.
_T = {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78}


def write(study: Study, on_moved: Callable[[Path | None], None]) -> dict[str, Table]:
    """Report the runs that are finished, and return the tables.

    `on_moved` is told where another report in the folder went, if there was one.
    """
    records = [
        {"dataset": run.dataset.name, "variant": run.variant, "seed": run.seed, **scores}
        for run in study.runs
        if (scores := run.scores())
    ]
    names = [dataset.name for dataset in study.datasets]
    tables = {
        f"{group}, {name}": table
        for group, variants in _GROUPS.items()
        for name in names
        if len(table := _comparison(records, name, variants)) > 1
    }
    tables |= {"Cross-dataset": _cross(records, names), "Parameters": _parameters(records)}
    report = {
        "patches": study.patches,
        "share_of_the_papers_budget": round(study.patches / (PAPER_EPOCHS * PAPER_PATCHES), 4),
        "mode": study.mode,
        "finished": f"{len(records)} of {len(study.runs)} runs",
        "machine": describe_machine(),
        "tables": tables,
        "runs": records,
    }
    page = pages.page("MAG-Net study", report, _page(study, report))
    on_moved(save_report(study.folder, f"study of {', '.join(names)}", report, page))
    return tables


def _page(study: Study, report: Record) -> Iterator[str]:
    yield paragraph(
        f"{report['finished']} are finished, each on {study.patches:,} patches: "
        f"{report['share_of_the_papers_budget']:.1%} of the paper's budget. Scores are pooled over "
        "the whole frames of the test part, and the paper's are in brackets. The main model's are "
        "means over its seeds. A difference is noise if it lies within the 95% prediction interval "
        f"for one more seed. {published.CAVEAT}"
    )
    for title, table in report["tables"].items():
        yield heading(title) + pages.table(table)
    for dataset in study.datasets:
        runs = [r for r in study.runs if r.dataset is dataset and not r.seed and r.scores()]
        curves = [
            Series(
                record["variant"],
                [p for p in test["roc"] if p[0] < _SHOWN_FALSE_RATE and p[1] > 0.5],
            )
            for record in report["runs"]
            if record["dataset"] == dataset.name and not record["seed"]
            for test in [record["tests"][dataset.name]]
        ]
        if any(curve.points for curve in curves):
            yield heading(f"ROC, {dataset.name}") + line_chart(
                curves, "1 - specificity", "sensitivity"
            )
        if runs:
            yield heading(f"Masks, {dataset.name}") + "".join(side_by_side(runs))


def _tests(records: Sequence[Record], trained: str, variant: str, tested: str) -> list[Record]:
    chosen = (r for r in records if (r["dataset"], r["variant"]) == (trained, variant))
    return [record["tests"][tested] for record in chosen if tested in record["tests"]]


def _cells(tests: Sequence[Record], papers: Sequence[float | None] | None) -> list[str]:
    cells = []
    for key, paper in zip(published.COLUMNS, papers or [None] * len(_HEADER), strict=True):
        values = [test[key] for test in tests if test[key] is not None]
        ours = figure(statistics.mean(values) if values else None)
        cells.append(f"{ours} ({paper:.4f})" if paper else ours)
    return cells


def _comparison(records: Sequence[Record], name: str, variants: Sequence[str]) -> Table:
    main = [test["dice"] for test in _tests(records, name, MAIN, name)]
    noise = None
    if len(main) > 1:
        noise = _T[min(len(main), max(_T))] * statistics.stdev(main) * (1 + 1 / len(main)) ** 0.5
    table = [["", *_HEADER, "Dice against the main model"]]
    for variant in variants:
        if not (tests := _tests(records, name, variant, name)):
            continue
        verdict = "seeds: " + ", ".join(map(figure, main)) if variant == MAIN else ""
        if variant != MAIN and main:
            change = tests[0]["dice"] - statistics.mean(main)
            kind = "unknown" if noise is None else "noise" if abs(change) <= noise else "real"
            verdict = f"{change:+.4f}, {kind}"
        table.append(
            [variant, *_cells(tests, published.SCORES.get(name, {}).get(variant)), verdict]
        )
    return table


def _cross(records: Sequence[Record], names: Sequence[str]) -> Table:
    table = [["trained on", "tested on", *_HEADER]]
    pairs = [(trained, tested) for trained in names for tested in names if trained != tested]
    for pair in dict.fromkeys([*pairs, *published.CROSS]):
        table.append(
            [*pair, *_cells(_tests(records, pair[0], MAIN, pair[1]), published.CROSS.get(pair))]
        )
    return table


def _parameters(records: Sequence[Record]) -> Table:
    counts = {record["variant"]: record["parameters"] for record in records}
    rows = ([name, f"{n:,}", published.PARAMETERS.get(name, "")] for name, n in counts.items())
    return [["", "ours", "the paper's"], *rows]
