"""What `magnet bench --gpu-figures` prints and writes."""

from pathlib import Path

from magnet.benchmarks.budget import LEAST_SAMPLES
from magnet.benchmarks.figures.records import Figure, FiguresReport
from magnet.benchmarks.latency_tables import TIMING_COLUMNS
from magnet.benchmarks.records import Timing
from magnet.reports import pages
from magnet.reports.pages import Table, figure, paragraph
from magnet.reports.saving import save_report

_OTHER_COLUMNS = ["net+copies ms", "Dice", "frame Dice", "first s", "build s", "how"]
_LEGEND = (
    "Times are from a frame in host memory to its mask there, except for a network alone, whose "
    "input and output stay on the device. net+copies is the network from host memory and back. "
    "Dice is against FP32 PyTorch on the same working image; frame Dice also counts the "
    "preprocessing. first is from opening the model to its first result, compilation included. "
    f"A p95 or p99 is left out with under {LEAST_SAMPLES} samples."
)


def as_text(report: FiguresReport) -> str:
    blocks = [
        _title(report),
        pages.as_text(pages.fact_rows(_facts(report))),
        pages.as_text(_table(report)),
        "\n".join(_remarks(report)),
    ]
    return "\n\n".join(filter(None, blocks))


def write(folder: Path, report: FiguresReport) -> Path | None:
    """Returns where another report in the folder went, if there was one."""
    parts = [
        pages.facts_table(_facts(report)),
        pages.table(_table(report)),
        *map(paragraph, _remarks(report)),
        paragraph(_LEGEND),
    ]
    # With its date as part of the subject, a second run does not replace the first's figures.
    subject = f"GPU figures on {report.device} at {report.date}"
    return save_report(folder, subject, report, pages.page(_title(report), report, parts))


def _title(report: FiguresReport) -> str:
    what = "a rehearsal on the CPU, with no GPU figures" if report.rehearsal else "GPU figures"
    return f"magnet bench: {what}"


def _facts(report: FiguresReport) -> dict[str, str]:
    machine = report.machine
    facts = {}
    if not report.rehearsal:
        facts["GPU"] = f"{report.gpu or 'unknown'}, as {report.device}"
        facts["Driver, power limit"] = report.driver or "unknown"
    facts["Host"] = f"{machine.cpu}, {machine.cores} cores, {machine.system}"
    versions = {"magnet": machine.magnet, "Python": machine.python, **machine.packages}
    versions["triton"] = report.triton or "absent"
    facts["Versions"] = ", ".join(f"{name} {version}" for name, version in versions.items())
    facts["Run"] = f"the sample at {report.frame}, {report.date}, in {report.seconds:.0f} s"
    diameters = {row.setup.model: row.setup.diameter for row in report.rows if row.setup}
    if diameters:
        facts["Diameters"] = ", ".join(f"{model} {px} px" for model, px in diameters.items())
    return facts


def _table(report: FiguresReport) -> Table:
    header = ["", *TIMING_COLUMNS, *_OTHER_COLUMNS]
    return pages.without_empty_columns([header, *map(_cells, report.rows)])


def _cells(row: Figure) -> list[str]:
    return [
        row.name,
        *_timing_cells(row.timing),
        figure(row.network_with_copies_ms, ".3f"),
        figure(row.parity.verdict.parity.dice if row.parity else None),
        figure(row.frame_dice),
        figure(row.first_seconds, ".1f"),
        figure(row.build_seconds, ".0f"),
        "FAILED" if row.failures else row.how or "",
    ]


def _timing_cells(timing: Timing | None) -> list[str]:
    if timing is None:
        return [""] * len(TIMING_COLUMNS)
    has_a_tail = timing.samples >= LEAST_SAMPLES
    return [
        figure(timing.latency.p50_ms, ".3f"),
        figure(timing.latency.p95_ms if has_a_tail else None, ".3f"),
        figure(timing.latency.p99_ms if has_a_tail else None, ".3f"),
        str(timing.samples),
        figure(timing.frames_per_second, ".2f"),
    ]


def _remarks(report: FiguresReport) -> list[str]:
    ratios = [
        f"{ratio.name}: {ratio.times:.2f} times the frames/s of {ratio.over}"
        for ratio in report.ratios
    ]
    notes = [f"{row.name}: {note}" for row in report.rows for note in row.notes]
    missing = [f"no {backend}: {reason}" for backend, reason in report.unavailable.items()]
    return [*ratios, *report.failures, *notes, *missing]
