from pathlib import Path
from typing import Any

import click

from magnet.commands.notes import note_moved_report, note_unused_in
from magnet.commands.options import FOLDER, POSITIVE, output_option, runtime_options
from magnet.commands.progress import StageLine
from magnet.errors import MagnetError
from magnet.model.finding import SHIPPED
from magnet.reports.saving import check_room_for_report


@click.command()
@click.argument("named", metavar="[MODEL]", required=False)
@output_option
@click.option(
    "--images",
    type=FOLDER,
    help="A folder of photographs, or a labelled set.  [default: the sample]",
)
@click.option(
    "--count",
    default=3,
    type=click.IntRange(1),
    metavar="N",
    help="How many of those photographs to use.",
)
@click.option(
    "--seconds",
    default=15.0,
    type=POSITIVE,
    metavar="N",
    help="How many seconds of timing the rows share.",
)
@click.option(
    "--against",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Another network's fixed-shape ONNX file, to time in the same run. May be repeated.",
)
@click.option("--sweep", is_flag=True, help="Also trade latency for Dice, by diameter and stride.")
@click.option(
    "--budget-ms",
    type=POSITIVE,
    metavar="N",
    help="Fail if the p99 of what `segment` would run is above this many milliseconds.",
)
@click.option(
    "--weights",
    metavar="RUN",
    help="The run or safetensors file that a bundle was exported from, for PyTorch to run.",
)
@runtime_options(model=None, mode=None)
def bench(named: str | None, model: str | None, output: Path, **settings: Any) -> None:
    """Time each backend, precision and mode of MODEL, or of both shipped ones, and check it."""
    from magnet.benchmarks import latency, latency_report

    check_room_for_report(output)
    note_unused_in(settings["images"])
    chosen = named or model
    with StageLine() as line:
        measured = latency.bench([chosen] if chosen else SHIPPED, on_stage=line.show, **settings)
    note_moved_report(latency_report.write(output, measured))
    click.echo(latency_report.as_text(measured.record))
    click.echo(f"the report is in {output}")
    if measured.record.failures:
        raise MagnetError("\n".join(measured.record.failures))
