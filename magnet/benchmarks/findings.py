"""The failures and notes that a benchmark's rows give rise to."""

from collections.abc import Sequence
from dataclasses import replace

from magnet.benchmarks import budget
from magnet.benchmarks.records import Row

_CLEARLY_FASTER = 0.95


def failures(rows: Sequence[Row], budget_ms: float | None) -> list[str]:
    found = []
    for row in rows:
        if row.parity and row.parity.verdict.failure:
            found.append(f"{row.title} is beyond tolerance: {row.parity.verdict.failure}")
        if row.deployed and budget_ms is not None:
            fault = budget.fault(row.timing, budget_ms)
            if fault:
                found.append(f"{row.title} {fault}")
    if not any(row.parity for row in rows):
        found.append("nothing was compared with PyTorch; time a bundle too")
    return found


def int8_notes(rows: Sequence[Row]) -> list[str]:
    """Where INT8 does not repay its loss of exactness."""
    int8_rows = {row.setup: row for row in rows if row.setup.precision == "int8"}
    notes = []
    for row in rows:
        int8 = int8_rows.get(replace(row.setup, precision="int8"))
        if int8 is None or int8 is row:
            continue
        if int8.timing.latency.p50_ms > _CLEARLY_FASTER * row.timing.latency.p50_ms:
            notes.append(f"{int8.title} is no faster than {row.setup.precision}")
    return notes
