import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from magnet.cohort.folders import Handled, segment_files
from magnet.cohort.inputs import find_inputs
from magnet.cohort.record import Failure
from magnet.commands.options import output_option, runtime_options
from magnet.commands.progress import bar
from magnet.errors import UsageError
from magnet.model.finding import SAMPLE
from magnet.runtime.segmenter import Segmenter


@click.command()
@click.argument("inputs", nargs=-1, type=click.Path(path_type=Path, readable=False))
@output_option
@click.option("--sample", is_flag=True, help="Segment the photograph that comes with magnet.")
@click.option("--overlay", is_flag=True, help="Also draw the vessels on the photograph.")
@click.option("--probability", is_flag=True, help="Also write vessel probability, as 0-255.")
@click.option("--strict", is_flag=True, help="Exit with 1 if any photograph is flagged.")
@runtime_options()
def segment(
    inputs: tuple[Path, ...],
    output: Path,
    sample: bool,
    overlay: bool,
    probability: bool,
    strict: bool,
    **settings: Any,
) -> None:
    """Write the vessel mask of each photograph in INPUTS, which are files or folders."""
    if not inputs and not sample:
        raise UsageError("name a photograph or a folder, or pass --sample")
    found = find_inputs([*inputs, SAMPLE] if sample else inputs)
    total = len(found.files)
    statuses = Counter[str]()
    already_done = 0
    with Segmenter(**settings) as segmenter:
        run = segment_files(segmenter, found, output, overlay=overlay, probability=probability)
        with closing(run):  # so that at Ctrl-C the photographs in flight still have their model
            for handled in bar(run, total=total, unit="photo", disable=total == 1):
                statuses[handled.record.status] += 1
                if handled.was_done:
                    already_done += 1
                for notice in _notices(handled):
                    tqdm.write(notice, sys.stderr)

    summary = f"{statuses['ok']} ok, {statuses['flagged']} flagged, {statuses['failed']} failed"
    if already_done:
        summary += f", of which {already_done} were already done"
    click.echo(f"{summary} ({segmenter.describe().in_words()}); results are in {output}")
    if statuses["failed"] or (strict and statuses["flagged"]):
        sys.exit(1)


def _notices(handled: Handled) -> list[str]:
    record = handled.record
    if isinstance(record, Failure):
        return [f"failed: {record.reason}"]
    notices = []
    if record.kept and not handled.was_done:
        notices.append(
            f"kept: {', '.join(record.kept)}, which may be your own work; "
            f"the new mask of {record.input} is {record.mask}"
        )
    if record.flags:
        notices.append(f"flagged: {record.input}: {record.reason}")
    return notices
