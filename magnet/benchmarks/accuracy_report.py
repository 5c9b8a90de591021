"""What `magnet eval` prints and writes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from magnet.benchmarks.accuracy import REGIONS
from magnet.benchmarks.scores import METRICS
from magnet.reports import pages
from magnet.reports.pages import Table, figure, heading
from magnet.reports.plots import Series, line_chart
from magnet.reports.saving import save_report

_NAMES = [name.replace("_", " ").replace("dice", "Dice").replace("auc", "AUC") for name in METRICS]


def pooled_table(report: dict[str, Any]) -> Table:
    table = [["pooled", *_NAMES]]
    for who, scored in ((report["model"], report), ("second observer", report["second_observer"])):
        for region in REGIONS if scored else ():
            found = scored[region]
            table.append([f"{who}, {REGIONS[region]}", *(figure(found[name]) for name in METRICS)])
            spans = ("-".join(f"{end:.3f}" for end in found["ci95"][n] or ()) for n in METRICS)
            table.append(["  95% interval", *spans])
    return table


def write(folder: Path, report: dict[str, Any]) -> Path | None:
    """Returns where another report in the folder went, if there was one."""
    scored = f"{report['model']} on {report['dataset']} ({report['split']})"
    page = pages.page(f"{scored}: Dice {report['dice']:.4f}", report, _page(report))
    return save_report(folder, f"eval of {scored}", report, page)


def _page(report: dict[str, Any]) -> Iterator[str]:
    sources = " or ".join(sorted({row["fov"] for row in report["images"]}))
    yield pages.paragraph(
        f"Against the first observer at threshold {report['threshold']}, in the {sources} field of "
        "view. Intervals come from resampling photographs."
    )
    yield pages.table(pooled_table(report))
    yield line_chart([Series("whole frame", report["roc"])], "1 - specificity", "sensitivity")
    for region, name in REGIONS.items():
        rows = (
            [row["image"], *(figure(row[region][key]) for key in METRICS), ", ".join(row["flags"])]
            for row in report["images"]
        )
        yield heading(f"Each photograph, {name}")
        yield pages.table([["", *_NAMES, "flags"], *rows])
