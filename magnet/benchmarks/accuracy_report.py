"""What `magnet eval` prints and writes."""

from collections.abc import Callable, Iterator
from dataclasses import astuple
from pathlib import Path

from magnet.benchmarks.accuracy import AccuracyReport, PhotographScores, Pooled, PooledRegions
from magnet.benchmarks.scores import METRICS, Interval, Metrics
from magnet.reports import pages
from magnet.reports.pages import Table, figure, heading
from magnet.reports.plots import Series, line_chart
from magnet.reports.saving import save_report

_TITLES = {"auc": "AUC", "dice": "Dice", "centreline_dice": "centreline Dice"}
_COLUMNS = [_TITLES.get(name, name) for name in METRICS]
_WHOLE_FRAME = "whole frame"
_INSIDE_FOV = "inside the field of view"


def pooled_table(report: AccuracyReport) -> Table:
    table = [["pooled", *_COLUMNS], *_region_rows(report.setup.model, report.pooled)]
    if report.second_observer:
        table += _region_rows("second observer", report.second_observer.pooled)
    return table


def write(folder: Path, report: AccuracyReport) -> Path | None:
    """Returns where another report in the folder went, if there was one."""
    scored = f"{report.setup.model} on {report.dataset} ({report.split})"
    page = pages.page(f"{scored}: Dice {report.dice:.4f}", report, _page(report))
    return save_report(folder, f"eval of {scored}", report, page)


def _page(report: AccuracyReport) -> Iterator[str]:
    sources = " or ".join(sorted({photograph.fov for photograph in report.images}))
    yield pages.paragraph(
        f"Against the first observer at threshold {report.setup.threshold}, in the {sources} "
        "field of view. Intervals come from resampling photographs."
    )
    yield pages.table(pooled_table(report))
    yield line_chart([Series(_WHOLE_FRAME, report.roc)], "1 - specificity", "sensitivity")
    yield heading(f"Each photograph, {_WHOLE_FRAME}")
    yield _photograph_table(report, lambda photograph: photograph.whole_frame)
    yield heading(f"Each photograph, {_INSIDE_FOV}")
    yield _photograph_table(report, lambda photograph: photograph.inside_fov)


def _photograph_table(report: AccuracyReport, region: Callable[[PhotographScores], Metrics]) -> str:
    table = [["", *_COLUMNS, "flags"]]
    for photograph in report.images:
        table.append([photograph.image, *_cells(region(photograph)), ", ".join(photograph.flags)])
    return pages.table(table)


def _region_rows(who: str, regions: PooledRegions) -> Table:
    whole_frame = _pooled_rows(f"{who}, {_WHOLE_FRAME}", regions.whole_frame)
    return whole_frame + _pooled_rows(f"{who}, {_INSIDE_FOV}", regions.inside_fov)


def _pooled_rows(title: str, pooled: Pooled) -> Table:
    spans = [_span(pooled.ci95[name]) for name in METRICS]
    return [[title, *_cells(pooled.metrics)], ["  95% interval", *spans]]


def _cells(metrics: Metrics) -> list[str]:
    return [figure(value) for value in astuple(metrics)]


def _span(interval: Interval | None) -> str:
    return "" if interval is None else f"{interval[0]:.3f}-{interval[1]:.3f}"
