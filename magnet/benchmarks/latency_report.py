"""What `magnet bench` prints and writes."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from magnet.benchmarks import latency_tables as tables
from magnet.benchmarks.budget import LEAST_SAMPLES
from magnet.benchmarks.differences import LEGEND
from magnet.benchmarks.latency import Measured
from magnet.benchmarks.records import LatencyReport
from magnet.model.parity import MAX_FP32_ERROR, MIN_DICE
from magnet.reports import pages
from magnet.reports.pages import heading, paragraph
from magnet.reports.plots import Series, bar_chart, line_chart
from magnet.reports.saving import save_report


def as_text(report: LatencyReport) -> str:
    made = [
        tables.latency_table(report),
        tables.stage_table(report),
        tables.parity_table(report),
        tables.sweep_table(report),
    ]
    blocks = [pages.as_text(table) for table in made if len(table) > 1]
    lines = _remarks(report)
    if report.unavailable:
        names = dict.fromkeys(missing.name for missing in report.unavailable)
        lines.append(f"not run: {', '.join(names)}")
    return "\n\n".join([*blocks, "\n".join(lines)]).strip()


def write(folder: Path, measured: Measured) -> Path | None:
    """Returns where another report in the folder went, if there was one."""
    report = measured.record
    verdict = "passed" if report.passed else "FAILED"
    parts = [
        *map(paragraph, report.failures),
        pages.facts_table(_terms(report)),
        *map(paragraph, _remarks(report)),
        *_latency_section(report),
        *_stage_section(report),
        *_parity_section(measured),
        *_sweep_section(report),
        *_unavailable_section(report),
    ]
    page = pages.page(f"magnet bench: {verdict}", report, parts)
    models = ", ".join(row.setup.model for row in report.deployed_rows)
    return save_report(folder, f"bench of {models} on {report.data}", report, page)


def _remarks(report: LatencyReport) -> list[str]:
    remarks = []
    for rival in report.rivals:
        for row in report.deployed_rows:
            ratio = rival.timing.latency.p50_ms / row.timing.latency.p50_ms
            remarks.append(f"{row.setup.model} runs at {ratio:.2f} times the speed of {rival.name}")
    return remarks + report.notes


def _terms(report: LatencyReport) -> dict[str, str]:
    """What was judged, by which criteria, on what and when."""
    terms = {
        "Parity required": _parity_terms(report),
        "Budget": _budget_terms(report),
        "Date": report.date,
    }
    for row in report.deployed_rows:
        terms[f"Model {row.setup.model}"] = f"SHA-256 {row.setup.checksum}"
    terms["Data"] = f"{report.data}: {', '.join(report.photographs)}"
    terms["Processor"] = report.machine.cpu
    return terms


def _parity_terms(report: LatencyReport) -> str:
    precisions = sorted({row.setup.precision for row in report.rows if row.parity})
    limits = [f"mask Dice of {MIN_DICE[name]} or more in {name}" for name in precisions]
    if "fp32" in precisions:
        limits.append(f"fp32 probabilities within {MAX_FP32_ERROR:g}")
    return "; ".join(limits) or "nothing was compared"


def _budget_terms(report: LatencyReport) -> str:
    if report.budget_ms is None:
        return "none was set, so speed is not judged"
    required = f"p99 of {report.budget_ms:g} ms, over {LEAST_SAMPLES} samples or more"
    measured = "; ".join(
        f"{row.title} took {row.timing.latency.p99_ms:.1f} ms over {row.timing.samples}"
        for row in report.deployed_rows
    )
    return f"{required}: {measured}"


def _latency_section(report: LatencyReport) -> Iterator[str]:
    yield heading("Frame in memory to full-size mask")
    yield paragraph(
        f"Frames of {', '.join(report.frames)} px on {report.threads} threads, warmed up and "
        "interleaved, with no sample dropped. * marks what magnet segment would run. A percentile "
        "needs about 100 samples to tell p99 from the maximum. Cold start is a new process to its "
        "first mask; it and peak memory are measured without overlap in patch mode."
    )
    yield pages.table(tables.latency_table(report))


def _stage_section(report: LatencyReport) -> Iterator[str]:
    yield heading("Where the time goes")
    yield paragraph("Decoding a file comes on top of the latency above.")
    stages = tables.timed_stages(report)
    charts = defaultdict(list)
    for row in report.rows:
        timed = row.timing.stages
        medians = [timed[stage].p50_ms if stage in timed else 0 for stage in stages]
        charts[row.setup.model, row.setup.mode].append((tables.label(row), medians))
    for bars in charts.values():
        yield bar_chart(bars, stages, "median ms")
    yield pages.table(tables.stage_table(report))


def _parity_section(measured: Measured) -> Iterator[str]:
    yield heading("Parity with PyTorch")
    yield pages.table(tables.parity_table(measured.record))
    if measured.pictures:
        yield paragraph(f"Each model's worst photograph, at the working scale. {LEGEND}")
    for caption, png in measured.pictures.items():
        yield pages.picture(png, caption)


def _sweep_section(report: LatencyReport) -> Iterator[str]:
    if not report.sweep:
        return
    curves = defaultdict(list)
    for point in report.sweep:
        varied = "stride" if point.setup.mode == "patch" else "diameter"
        curves[f"{point.setup.model}, by {varied}"].append((point.latency.p50_ms, point.dice))
    series = [Series(name, points) for name, points in curves.items()]
    yield heading("Latency against Dice")
    yield line_chart(series, "ms", tables.sweep_dice_name(report), log_x=True)
    yield pages.table(tables.sweep_table(report))


def _unavailable_section(report: LatencyReport) -> Iterator[str]:
    rows = [[f"{missing.model} {missing.name}", missing.reason] for missing in report.unavailable]
    if rows:
        table = pages.table([["", "reason"], *rows])
        yield pages.folded(f"Rows that did not run: {len(rows)}", table)
