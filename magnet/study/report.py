"""The study's report: its tables, with curves and pictures."""

from collections.abc import Iterator
from pathlib import Path

from magnet.reports import pages
from magnet.reports.pages import heading, paragraph
from magnet.reports.plots import Series, line_chart
from magnet.reports.saving import save_report
from magnet.runtime.machine import describe_machine
from magnet.study import published
from magnet.study.pictures import side_by_side
from magnet.study.records import FinishedRun, StudyReport
from magnet.study.runs import Study
from magnet.study.tables import make_tables
from magnet.training.recipes import PAPER_EPOCHS, PAPER_PATCHES

# The curves differ only in this corner.
_MOST_FALSE_RATE = 0.2
_LEAST_TRUE_RATE = 0.5


def gather(study: Study) -> StudyReport:
    """From the runs that are finished."""
    finished = []
    for run in study.runs:
        scores = run.scores()
        if scores:
            finished.append(FinishedRun(run.dataset.name, run.variant, run.seed, scores))
    return StudyReport(
        patches=study.patches,
        share_of_the_papers_budget=round(study.patches / (PAPER_EPOCHS * PAPER_PATCHES), 4),
        mode=study.mode,
        finished=f"{len(finished)} of {len(study.runs)} runs",
        machine=describe_machine(),
        tables=make_tables(finished, [dataset.name for dataset in study.datasets]),
        runs=finished,
    )


def write(study: Study, report: StudyReport) -> Path | None:
    """Returns where another report in the folder went, if there was one."""
    page = pages.page("MAG-Net study", report, _page(study, report))
    names = ", ".join(dataset.name for dataset in study.datasets)
    return save_report(study.folder, f"study of {names}", report, page)


def _page(study: Study, report: StudyReport) -> Iterator[str]:
    yield paragraph(
        f"{report.finished} are finished, each on {report.patches:,} patches: "
        f"{report.share_of_the_papers_budget:.1%} of the paper's budget. Scores are pooled over "
        "the whole frames of the test part, and the paper's are in brackets. The main model's are "
        "means over its seeds. A difference is noise if it lies within the 95% prediction interval "
        f"for one more seed. {published.CAVEAT}"
    )
    for title, table in report.tables.items():
        yield heading(title)
        yield pages.table(table)
    for dataset in study.datasets:
        curves = [_roc(run) for run in report.runs if run.dataset == dataset.name and run.seed == 0]
        if any(curve.points for curve in curves):
            yield heading(f"ROC, {dataset.name}")
            yield line_chart(curves, "1 - specificity", "sensitivity")
        first_seeds = [run for run in study.runs if run.dataset is dataset and run.seed == 0]
        pictured = [run for run in first_seeds if run.scores()]
        if pictured:
            yield heading(f"Masks, {dataset.name}")
            yield from side_by_side(pictured)


def _roc(run: FinishedRun) -> Series:
    curve = run.scores.tests[run.dataset].roc
    corner = [(x, y) for x, y in curve if x < _MOST_FALSE_RATE and y > _LEAST_TRUE_RATE]
    return Series(run.variant, corner)
