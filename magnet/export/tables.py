"""What `magnet export` prints."""

from collections.abc import Sequence
from typing import Any

from magnet.reports.pages import Table, figure


def parity_table(rows: Sequence[dict[str, Any]]) -> Table:
    """An export's checks."""
    table = [["file", "run on", "frames", "max error", "mask Dice"]]
    for row in rows:
        runtime = row["runtime"] + (", rounding emulated" if row["emulated"] else "")
        figures = [str(row["frames"]), figure(row.get("max_error"), ".1e"), f"{row['dice']:.4f}"]
        table.append([row["file"], runtime, *figures])
    return table


def engine_table(records: Sequence[dict[str, Any]]) -> Table:
    table = [["engine", "built with", "mask Dice", "layers", "ms a frame"]]
    for record in records:
        figures = ["unverified: checked at each load", "", ""]
        if record["verified"]:
            layers = ", ".join(
                f"{count} {kind}" for kind, count in (record["layers"] or {}).items()
            )
            figures = [f"{record['parity']['dice']:.4f}", layers, f"{record['milliseconds']:.2f}"]
        table.append([record["file"], record["tensorrt"], *figures])
    return table
