import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from magnet.cohort.folders import find_inputs, segment_files
from magnet.cohort.journal import Record
from magnet.commands.notes import what_ran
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
    counts, total = Counter[str](), len(found.names)
    with Segmenter(**settings) as segmenter:
        run = segment_files(segmenter, found, output, overlay=overlay, probability=probability)
        with closing(run):  # so that at Ctrl-C the photographs in flight still have their model
            for record, reused in bar(run, total=total, unit="photo", disable=total == 1):
                counts.update([record["status"], *["reused"] * reused])
                if record.get("kept") and not reused:
                    tqdm.write(_kept_notice(record), sys.stderr)
                if record["status"] == "failed":
                    tqdm.write(f"failed: {record['reason']}", sys.stderr)
                elif record["status"] == "flagged":
                    tqdm.write(f"flagged: {record['input']}: {record['reason']}", sys.stderr)
    earlier = f", of which {counts['reused']} were already done" * bool(counts["reused"])
    click.echo(
        f"{counts['ok']} ok, {counts['flagged']} flagged, {counts['failed']} failed{earlier} "
        f"({what_ran(segmenter.describe())}); results are in {output}"
    )
    if counts["failed"] or (strict and counts["flagged"]):
        sys.exit(1)


def _kept_notice(record: Record) -> str:
    return (
        f"kept: {', '.join(record['kept'])}, which may be your own work; "
        f"the new mask of {record['input']} is {record['mask']}"
    )
