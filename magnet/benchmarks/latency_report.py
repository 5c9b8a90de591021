"""What `magnet bench` prints and writes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from magnet.benchmarks.agreement import LEGEND
from magnet.benchmarks.budget import LEAST_SAMPLES
from magnet.benchmarks.latency import Measured, Row
from magnet.benchmarks.timing import RANKS
from magnet.model.parity import MAX_FP32_ERROR, MIN_DICE
from magnet.reports import pages
from magnet.reports.pages import Table, figure, heading, paragraph, without_empty_columns
from magnet.reports.plots import Series, bar_chart, line_chart
from magnet.reports.saving import save_report

_STAGES = ("decode", "preprocessing", "network", "postprocessing", "device")


def as_text(report: dict[str, Any]) -> str:
    tables = [_latency(report), _stages(report), _parity(report), _sweep(report)]
    blocks = [pages.as_text(without_empty_columns(table)) for table in tables if len(table) > 1]
    lines = [*_against(report), *report["notes"]]
    if report["unavailable"]:
        lines.append(
            "not run: " + ", ".join(dict.fromkeys(r["name"] for r in report["unavailable"]))
        )
    return "\n\n".join([*blocks, "\n".join(lines)]).strip()


def write(folder: Path, measured: Measured) -> Path | None:
    """Returns where another report in the folder went, if there was one."""
    report = measured.report
    verdict = "passed" if report["passed"] else "FAILED"
    page = pages.page(f"magnet bench: {verdict}", report, _page(measured))
    models = ", ".join(row["model"] for row in report["rows"] if row["deployed"])
    return save_report(folder, f"bench of {models} on {report['data']}", report, page)


def _terms(report: dict[str, Any]) -> dict[str, str]:
    """What was judged, by which criteria, on what and when."""
    compared = [row for row in report["rows"] if row["parity"]]
    precisions = sorted({row["precision"] for row in compared})
    limits = [f"mask Dice of {MIN_DICE[name]} or more in {name}" for name in precisions]
    if "fp32" in precisions:
        limits.append(f"fp32 probabilities within {MAX_FP32_ERROR:g}")
    terms = {"Parity required": "; ".join(limits) or "nothing was compared"}
    terms["Budget"] = "none was set, so speed is not judged"
    deployed = [row for row in report["rows"] if row["deployed"]]
    if report["budget_ms"] is not None:
        measured = "; ".join(
            f"{row['model']} {row['name']} took {row['p99_ms']:.1f} ms over {row['samples']}"
            for row in deployed
        )
        required = f"p99 of {report['budget_ms']:g} ms, over {LEAST_SAMPLES} samples or more"
        terms["Budget"] = f"{required}: {measured}"
    terms["Date"] = report["date"]
    terms |= {f"Model {row['model']}": f"SHA-256 {row['checksum']}" for row in deployed}
    terms["Data"] = f"{report['data']}: {', '.join(report['photographs'])}"
    terms["Processor"] = report["machine"]["cpu"]
    return terms


def _table(rows: Table) -> str:
    return pages.table(without_empty_columns(rows))


def _page(measured: Measured) -> Iterator[str]:
    report = measured.report
    yield from map(paragraph, report["failures"])
    yield pages.facts_table(_terms(report))
    yield from map(paragraph, [*_against(report), *report["notes"]])
    yield heading("Frame in memory to full-size mask")
    yield paragraph(
        f"Frames of {', '.join(report['frames'])} px on {report['threads']} threads, warmed up and "
        "interleaved, with no sample dropped. * marks what magnet segment would run. A percentile "
        "needs about 100 samples to tell p99 from the maximum. Cold start is a new process to its "
        "first mask; it and peak memory are measured without overlap in patch mode."
    )
    yield _table(_latency(report))
    yield heading("Where the time goes")
    yield paragraph("Decoding a file comes on top of the latency above.")
    stages = _timed_stages(report)
    for group in dict.fromkeys((row["model"], row["mode"]) for row in report["rows"]):
        bars = [
            (_label(row), [row["stages"].get(stage, {}).get("p50_ms", 0) for stage in stages])
            for row in report["rows"]
            if (row["model"], row["mode"]) == group
        ]
        yield bar_chart(bars, stages, "median ms")
    yield _table(_stages(report))
    yield heading("Parity with PyTorch")
    yield _table(_parity(report))
    if measured.pictures:
        yield paragraph(f"Each model's worst photograph, at the working scale. {LEGEND}")
    yield from (pages.picture(png, caption) for caption, png in measured.pictures.items())
    if report["sweep"]:
        yield heading("Latency against Dice")
        curves: dict[str, list[tuple[float, float]]] = {}
        for row in report["sweep"]:
            name = f"{row['model']}, by {'stride' if row['stride'] else 'diameter'}"
            curves.setdefault(name, []).append((row["p50_ms"], row["dice"]))
        table = _sweep(report)
        yield line_chart([Series(*item) for item in curves.items()], "ms", table[0][-1], log_x=True)
        yield _table(table)
    if missing := [[_label(row), row["reason"]] for row in report["unavailable"]]:
        yield pages.folded(
            f"Rows that did not run: {len(missing)}", _table([["", "reason"], *missing])
        )


def _timed_stages(report: dict[str, Any]) -> list[str]:
    return [stage for stage in _STAGES if any(stage in row["stages"] for row in report["rows"])]


def _label(row: Row) -> str:
    return f"{row.get('model', '')} {row['name']}{' *' * row.get('deployed', False)}".strip()


def _against(report: dict[str, Any]) -> Iterator[str]:
    for rival in report["rivals"]:
        for row in report["rows"]:
            if row["deployed"]:
                ratio = rival["p50_ms"] / row["p50_ms"]
                yield f"{row['model']} runs at {ratio:.2f} times the speed of {rival['name']}"


def _latency(report: dict[str, Any]) -> Table:
    columns = {f"p{rank} ms": (f"p{rank}_ms", ".1f") for rank in RANKS} | {
        "n": ("samples", "d"),
        "frames/s": ("frames_per_second", ".2f"),
        "x baseline": ("speedup", ".1f"),
        "cold start ms": ("cold_start_ms", ".0f"),
        "peak MB": ("peak_memory_mb", ".0f"),
        "file bytes": ("file_bytes", ","),
    }
    rows = [*report["rows"], *report["rivals"]]
    cells = (
        [_label(r), *(figure(r.get(key), form) for key, form in columns.values())] for r in rows
    )
    return [["", *columns], *cells]


def _stages(report: dict[str, Any]) -> Table:
    stages = _timed_stages(report)
    table = [["p50 / p95 / p99 ms", *stages]]
    for row in report["rows"]:
        spreads = (row["stages"].get(stage, {}).values() for stage in stages)
        table.append([_label(row), *(" / ".join(f"{ms:.1f}" for ms in s) for s in spreads)])
    return table


def _parity(report: dict[str, Any]) -> Table:
    labelled = ["Dice on labels", "change"] * report["labelled"]
    table = [["", "max error", "mask Dice", "centreline Dice", *labelled, "against", ""]]
    for row in report["rows"]:
        if parity := row["parity"]:
            cells = [_label(row), f"{parity['max_error']:.1e}", figure(parity["dice"])]
            cells.append(figure(parity.get("centreline_dice")))
            if labelled:
                cells += [figure(row["label_dice"]), figure(row.get("label_dice_change"), "+.4f")]
            table.append([*cells, parity["against"], parity["failure"] or "ok"])
    return table


def _sweep(report: dict[str, Any]) -> Table:
    dice = "Dice on labels" if report["labelled"] else "Dice on the default mask"
    table = [["", "diameter", "stride", "p50 ms", "p99 ms", dice]]
    for row in report["sweep"]:
        sizes = (figure(row[key], "d") for key in ("diameter", "stride"))
        times = (figure(row[key], ".1f") for key in ("p50_ms", "p99_ms"))
        table.append([f"{row['model']} {row['mode']}", *sizes, *times, figure(row["dice"])])
    return table
