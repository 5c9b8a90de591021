"""The tables of `magnet bench`, which the terminal and the page share."""

from dataclasses import astuple

from magnet.benchmarks.records import LatencyReport, Row, Timing
from magnet.reports.pages import Table, figure, without_empty_columns

_STAGES = ("decode", "preprocessing", "network", "postprocessing", "device")
_TIMING_COLUMNS = ["p50 ms", "p95 ms", "p99 ms", "n", "frames/s"]


def label(row: Row) -> str:
    return f"{row.title} *" if row.deployed else row.title


def timed_stages(report: LatencyReport) -> list[str]:
    return [stage for stage in _STAGES if any(stage in row.timing.stages for row in report.rows)]


def latency_table(report: LatencyReport) -> Table:
    table = [["", *_TIMING_COLUMNS, "x baseline", "cold start ms", "peak MB", "file bytes"]]
    for row in report.rows:
        costs = [
            figure(row.speedup, ".1f"),
            figure(row.footprint.cold_start_ms, ".0f"),
            figure(row.footprint.peak_memory_mb, ".0f"),
            figure(row.file_bytes, ","),
        ]
        table.append([label(row), *_timing_cells(row.timing), *costs])
    for rival in report.rivals:
        costs = ["", "", "", figure(rival.file_bytes, ",")]
        table.append([rival.name, *_timing_cells(rival.timing), *costs])
    return without_empty_columns(table)


def stage_table(report: LatencyReport) -> Table:
    stages = timed_stages(report)
    table = [["p50 / p95 / p99 ms", *stages]]
    for row in report.rows:
        cells = dict.fromkeys(stages, "")
        for stage, latency in row.timing.stages.items():
            cells[stage] = " / ".join(figure(value, ".1f") for value in astuple(latency))
        table.append([label(row), *cells.values()])
    return table


def parity_table(report: LatencyReport) -> Table:
    figures = ["max error", "mask Dice", "centreline Dice", "Dice on labels", "change"]
    table = [["", *figures, "against", ""]]
    for row in report.rows:
        if row.parity:
            verdict = row.parity.verdict
            figures = [
                figure(verdict.parity.max_error, ".1e"),
                figure(verdict.parity.dice),
                figure(row.parity.centreline_dice),
                figure(row.label_dice),
                figure(row.label_dice_change, "+.4f"),
            ]
            table.append([label(row), *figures, row.parity.against, verdict.failure or "ok"])
    return without_empty_columns(table)


def sweep_dice_name(report: LatencyReport) -> str:
    return "Dice on labels" if report.labelled else "Dice on the default mask"


def sweep_table(report: LatencyReport) -> Table:
    table = [["", "diameter", "stride", "p50 ms", "p99 ms", sweep_dice_name(report)]]
    for point in report.sweep:
        figures = [
            figure(point.setup.diameter, "d"),
            figure(point.setup.stride, "d"),
            figure(point.latency.p50_ms, ".1f"),
            figure(point.latency.p99_ms, ".1f"),
            figure(point.dice),
        ]
        table.append([f"{point.setup.model} {point.setup.mode}", *figures])
    return without_empty_columns(table)


def _timing_cells(timing: Timing) -> list[str]:
    latencies = [figure(value, ".1f") for value in astuple(timing.latency)]
    return [*latencies, str(timing.samples), figure(timing.frames_per_second, ".2f")]
