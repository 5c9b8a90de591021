"""What `magnet export` prints."""

from collections.abc import Sequence

from magnet.model.manifest import EngineRecord, FileCheck
from magnet.reports.pages import Table, figure


def parity_table(checks: Sequence[FileCheck]) -> Table:
    table = [["file", "run on", "frames", "max error", "mask Dice"]]
    for check in checks:
        runtime = f"{check.runtime}, rounding emulated" if check.emulated else check.runtime
        parity = check.parity
        figures = [str(parity.frames), figure(parity.max_error, ".1e"), figure(parity.dice)]
        table.append([check.file, runtime, *figures])
    return table


def engine_table(records: Sequence[EngineRecord]) -> Table:
    table = [["engine", "built with", "mask Dice", "layers", "ms a frame"]]
    for record in records:
        dice = figure(record.parity.dice) if record.parity else "unverified: checked at each load"
        layers = ", ".join(f"{count} {kind}" for kind, count in (record.layers or {}).items())
        milliseconds = figure(record.milliseconds, ".2f")
        table.append([record.file, record.tensorrt, dice, layers, milliseconds])
    return table
