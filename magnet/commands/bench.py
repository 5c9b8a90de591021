from pathlib import Path
from typing import Any

import click

from magnet.commands.options import FOLDER, POSITIVE, output_option, runtime_options
from magnet.commands.progress import bar
from magnet.errors import MagnetError
from magnet.model.finding import SHIPPED
from magnet.reports.saving import earlier_report


@click.command()
@click.argument("named", metavar="[MODEL]", required=False)
@output_option
@click.option(
    "--images", type=FOLDER, help="Photographs, or a labelled set.  [default: the sample]"
)
@click.option("--count", default=3, type=click.IntRange(1), help="How many of them to use.")
@click.option("--seconds", default=15.0, type=POSITIVE, help="Timing, shared among the rows.")
@click.option(
    "--against", multiple=True, type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Another network's fixed-shape ONNX file, to time in the same run.",
)  # fmt: skip
@click.option("--sweep", is_flag=True, help="Also trade latency for Dice, by diameter and stride.")
@click.option("--budget-ms", type=POSITIVE, help="Fail if the deployed row's p99 is above this.")
@click.option(
    "--weights", metavar="RUN", help="What a bundle was exported from, for PyTorch to run."
)
@runtime_options(model=None, mode=None)
def bench(named: str | None, model: str | None, output: Path, **settings: Any) -> None:
    """Time each backend, precision and mode of MODEL, or of both shipped ones, and check it."""
    from magnet.benchmarks import latency, latency_report
    from magnet.commands.notes import note_moved_report, note_unused_in

    earlier_report(output)  # raises before the work, if a file is in the way
    note_unused_in(settings["images"])
    models = [chosen] if (chosen := named or model) else list(SHIPPED)
    with bar(bar_format="{elapsed} {desc}", leave=False) as line:

        def show(stage: str) -> None:
            line.set_description_str(stage, refresh=False)
            line.update()

        measured = latency.bench(models, on_stage=show, **settings)
    note_moved_report(latency_report.write(output, measured))
    click.echo(f"{latency_report.as_text(measured.report)}\nthe report is in {output}")
    if failures := measured.report["failures"]:
        raise MagnetError("\n".join(failures))
