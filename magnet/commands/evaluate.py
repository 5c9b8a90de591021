from pathlib import Path
from typing import Any

import click

from magnet.commands.notes import note_moved_report, note_unused
from magnet.commands.options import FOLDER, output_option, runtime_options
from magnet.commands.progress import bar
from magnet.io.datasets import open_dataset
from magnet.reports.pages import as_text
from magnet.reports.saving import check_room_for_report
from magnet.runtime.segmenter import Segmenter


@click.command("eval")
@click.argument("data", type=FOLDER)
@output_option
@click.option(
    "--split",
    type=click.Choice(["test", "validation", "train", "all"]),
    help="The part to score.  [default: test, or else validation, or else all]",
)
@runtime_options()
def evaluate(data: Path, output: Path, split: str | None, **settings: Any) -> None:
    """Score a model against the labels in DATA."""
    from magnet.benchmarks import accuracy, accuracy_report

    check_room_for_report(output)
    dataset = open_dataset(data)
    note_unused(dataset)
    split = split or dataset.scored_split
    samples = dataset.part(split)
    with Segmenter(**settings) as segmenter:
        report = accuracy.evaluate(segmenter, bar(samples, unit="photo"), dataset.name, split)
    note_moved_report(accuracy_report.write(output, report))
    click.echo(as_text(accuracy_report.pooled_table(report)))
    click.echo(
        f"Dice {report.dice:.4f} on {len(samples)} photographs of {dataset.name} ({split}), "
        f"whole frame, pooled ({report.setup.in_words()}); the report is in {output}"
    )
