import re
import shlex
from pathlib import Path
from typing import Any

import click

from magnet.commands.options import FOLDER, output_option


def _size(text: str) -> tuple[int, ...]:
    if not (found := re.fullmatch(r"([1-9]\d{2,3})x([1-9]\d{2,3})", text.lower())):
        raise ValueError("expected WIDTHxHEIGHT, each from 100 to 9999")
    return tuple(map(int, found.groups()))


@click.command()
@click.argument("model", default="base")
@output_option
@click.option("--precision", help="Any of fp32,fp16,int8.  [default: all]")
@click.option("--tensorrt", is_flag=True, help="Also build TensorRT engines.")
@click.option("--frame-size", type=_size, metavar="WxH", help="Also an engine for whole frames.")
@click.option("--device", default="auto", help="The GPU to build for, as cuda:N.")
@click.option("--calib", type=FOLDER, multiple=True, help="Photographs to calibrate INT8 on.")
@click.option("--reference", type=FOLDER, help="Photographs to check on AND copy into the bundle.")
@click.option("--pin-backend", help="What `--backend auto` means for this bundle.")
@click.option("--pin-precision", help="What `--precision auto` means for this bundle.")
@click.option("--threshold", type=float, help="A probability to build in.  [default: the model's]")
def export(
    model: str,
    output: Path,
    precision: str | None,
    calib: tuple[Path, ...],
    reference: Path | None,
    **settings: Any,
) -> None:
    """Write MODEL as a bundle of ONNX files and engines, each checked against PyTorch."""
    from magnet.commands.notes import note_unused_in
    from magnet.export import exporter
    from magnet.export.tables import engine_table, parity_table
    from magnet.io.datasets import photographs_in
    from magnet.reports.pages import as_text

    note_unused_in(*calib, reference)
    manifest = exporter.export(
        model,
        output,
        precisions=[name.strip() for name in precision.lower().split(",")] if precision else None,
        calib=[path for folder in calib for path in photographs_in(folder, "train")],
        reference=photographs_in(reference, "all") if reference else (),
        on_stage=lambda stage: click.echo(f"{stage} ...", err=True),
        **settings,
    )
    click.echo(as_text(parity_table(manifest["parity"])))
    if manifest["engines"]:
        click.echo("\n" + as_text(engine_table(manifest["engines"])))
    click.echo(f"next: magnet segment --sample -o out --model {shlex.quote(str(output))}")
