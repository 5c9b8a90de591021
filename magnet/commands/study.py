from pathlib import Path
from typing import Any

import click

from magnet.commands.options import FOLDER, device_option, output_option
from magnet.commands.progress import ShareBar
from magnet.errors import require
from magnet.io.locks import alone_in
from magnet.model.spec import VARIANTS
from magnet.reports.saving import earlier_report
from magnet.runtime.options import MODES
from magnet.training.memory import keep_freed_memory


@click.command()
@click.argument("data", nargs=-1, required=True, type=FOLDER)
@output_option
@click.option(
    "--patches", type=click.IntRange(1),
    help="For each network.  [default: 50,000 on a CPU, the paper's 10,480,000 on a GPU]",
)  # fmt: skip
@click.option("--seeds", default=3, type=click.IntRange(1), help="Of the main model.")
@click.option(
    "--variant", "variants", multiple=True, type=click.Choice(list(VARIANTS)),
    help="May be repeated.  [default: all]",
)  # fmt: skip
@click.option("--mode", default="dense", type=click.Choice(MODES), help="For scoring.")
@device_option
def study(data: tuple[Path, ...], output: Path, **settings: Any) -> None:
    """Run the paper's experiments on the sets in DATA. Run it again to go on after a stop."""
    require("train", "torch", "safetensors")
    from magnet.commands.notes import note_moved_report, note_unused
    from magnet.reports.pages import as_text
    from magnet.study import report
    from magnet.study.runs import Study

    keep_freed_memory()
    plan = Study(data, output, **settings)
    for dataset in plan.datasets:
        note_unused(dataset)
    with alone_in(output):
        earlier_report(output)  # raises before the work, if a file is in the way
        for number, run in enumerate(plan.runs, 1):
            name = f"{number}/{len(plan.runs)} {run.dataset.name} {run.folder.name} "
            with ShareBar(name) as bar:
                worked = plan.finish(run, bar.show)
                bar.show(1)
            if worked and number < len(plan.runs):
                report.write(plan, note_moved_report)
        tables = report.write(plan, note_moved_report)
    for title, table in tables.items():
        click.echo(f"\n{title}\n{as_text(table)}")
    click.echo(f"\n{plan.patches:,} patches for each network; the report is in {output}")
