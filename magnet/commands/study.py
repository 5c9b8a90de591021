from pathlib import Path
from typing import Any

import click

from magnet.commands.notes import note_moved_report, note_unused
from magnet.commands.options import FOLDER, device_option, output_option
from magnet.commands.progress import ShareBar
from magnet.errors import require
from magnet.io.locks import alone_in
from magnet.model.spec import VARIANTS
from magnet.reports.pages import as_text
from magnet.reports.saving import check_room_for_report
from magnet.runtime.options import MODES
from magnet.training.memory import keep_freed_memory


@click.command("study")
@click.argument("data", nargs=-1, required=True, type=FOLDER)
@output_option
@click.option(
    "--patches",
    type=click.IntRange(1),
    metavar="N",
    help="How many patches each network trains on.  "
    "[default: 50,000 on a CPU, the paper's 10,480,000 on a GPU]",
)
@click.option(
    "--seeds",
    default=3,
    type=click.IntRange(1),
    metavar="N",
    help="How many times to train the main model, to learn its noise.",
)
@click.option(
    "--variant",
    "variants",
    multiple=True,
    type=click.Choice(list(VARIANTS)),
    help="A network to include. May be repeated.  [default: all]",
)
@click.option(
    "--mode",
    default="dense",
    type=click.Choice(MODES),
    help="Score in one pass over the frame, or in the paper's overlapping patches.",
)
@device_option
def run_study(data: tuple[Path, ...], output: Path, **settings: Any) -> None:
    """Run the paper's experiments on the sets in DATA. Run it again to go on after a stop."""
    require("train", "torch", "safetensors")
    from magnet.study.report import gather, write
    from magnet.study.runs import Study

    keep_freed_memory()
    study = Study(data, output, **settings)
    for dataset in study.datasets:
        note_unused(dataset)
    with alone_in(output):
        check_room_for_report(output)
        for number, run in enumerate(study.runs, 1):
            title = f"{number}/{len(study.runs)} {run.dataset.name} {run.folder.name} "
            with ShareBar(title) as bar:
                did_work = study.finish(run, bar.show)
                bar.show(1)
            if did_work and run is not study.runs[-1]:
                note_moved_report(write(study, gather(study)))
        report = gather(study)
        note_moved_report(write(study, report))
    for title, table in report.tables.items():
        click.echo(f"\n{title}\n{as_text(table)}")
    click.echo(f"\n{study.patches:,} patches for each network; the report is in {output}")
