from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from magnet.commands.notes import note_moved_report, note_unused_in
from magnet.commands.options import FOLDER, POSITIVE, output_option, runtime_options
from magnet.commands.progress import StageLine
from magnet.errors import MagnetError, UsageError
from magnet.model.finding import SHIPPED
from magnet.reports.saving import check_room_for_report

_FIGURES_SETTINGS = ("backend", "device", "diameter", "seconds", "minutes")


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
@click.option(
    "--gpu-figures",
    is_flag=True,
    help="Instead give every GPU figure, as one table to share. --device cpu rehearses it.",
)
@click.option(
    "--minutes",
    default=9.0,
    type=POSITIVE,
    metavar="N",
    help="Stop --gpu-figures after this many minutes, and keep what it has measured.",
)
@runtime_options(model=None, mode=None)
def bench(
    named: str | None, model: str | None, output: Path, gpu_figures: bool, **settings: Any
) -> None:
    """Time each backend, precision and mode of MODEL, or of both shipped ones, and check it."""
    chosen = named or model
    models = [chosen] if chosen else SHIPPED
    if gpu_figures:
        _refuse(settings.keys() - _FIGURES_SETTINGS, "does not go with --gpu-figures")
        _give_figures(models, output, {name: settings[name] for name in _FIGURES_SETTINGS})
    else:
        _refuse(["minutes"], "needs --gpu-figures")
        del settings["minutes"]
        _give_latency(models, output, settings)


def _refuse(options: Iterable[str], reason: str) -> None:
    """An option that was given must not be ignored."""
    context = click.get_current_context()
    for name in sorted(options):
        if context.get_parameter_source(name) is not ParameterSource.DEFAULT:
            raise UsageError(f"--{name.replace('_', '-')} {reason}")


def _give_figures(models: Sequence[str], output: Path, settings: dict[str, Any]) -> None:
    from magnet.benchmarks.figures.report import as_text
    from magnet.benchmarks.figures.run import gpu_figures

    with StageLine() as line:
        report = gpu_figures(
            output, models, on_stage=line.show, on_moved=note_moved_report, **settings
        )
    click.echo(as_text(report))
    click.echo(f"the report is in {output}")
    if not report.passed:
        raise MagnetError("some rows failed or were not reached; the reasons are under the table")


def _give_latency(models: Sequence[str], output: Path, settings: dict[str, Any]) -> None:
    from magnet.benchmarks import latency, latency_report

    check_room_for_report(output)
    note_unused_in(settings["images"])
    with StageLine() as line:
        measured = latency.bench(models, on_stage=line.show, **settings)
    note_moved_report(latency_report.write(output, measured))
    click.echo(latency_report.as_text(measured.record))
    click.echo(f"the report is in {output}")
    if measured.record.failures:
        raise MagnetError("\n".join(measured.record.failures))
