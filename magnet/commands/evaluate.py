from pathlib import Path
from typing import Any

import click

from magnet.commands.notes import what_ran
from magnet.commands.options import FOLDER, output_option, runtime_options
from magnet.commands.progress import bar
from magnet.reports.saving import earlier_report
from magnet.runtime.segmenter import Segmenter


@click.command("eval")
@click.argument("data", type=FOLDER)
@output_option
@click.option(
    "--split", type=click.Choice(["test", "validation", "train", "all"]),
    help="The part to score.  [default: test, or else validation, or else all]",
)  # fmt: skip
@runtime_options()
def evaluate(data: Path, output: Path, split: str | None, **settings: Any) -> None:
    """Score a model against the labels in DATA."""
    from magnet.benchmarks import accuracy, accuracy_report
    from magnet.commands.notes import note_moved_report, note_unused
    from magnet.io.datasets import open_dataset
    from magnet.reports.pages import as_text

    earlier_report(output)  # raises before the work, if a file is in the way
    dataset = open_dataset(data)
    note_unused(dataset)
    split = split or dataset.scored_split
    samples = dataset.part(split)
    with Segmenter(**settings) as segmenter:
        scores = accuracy.evaluate(segmenter, bar(samples, unit="photo"))
    report = {"dataset": dataset.name, "split": split, **scores}
    note_moved_report(accuracy_report.write(output, report))
    click.echo(as_text(accuracy_report.pooled_table(report)))
    click.echo(
        f"Dice {report['dice']:.4f} on {len(samples)} photographs of {dataset.name} ({split}), "
        f"whole frame, pooled ({what_ran(report)}); the report is in {output}"
    )
