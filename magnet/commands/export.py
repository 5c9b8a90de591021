import re
import shlex
from pathlib import Path
from typing import Any

import click

from magnet.commands.notes import note_unused_in
from magnet.commands.options import FOLDER, output_option
from magnet.io.datasets import photographs_in
from magnet.reports.pages import as_text

_SIDE = r"([1-9]\d{2,3})"


def _frame_size(text: str) -> tuple[int, int]:
    found = re.fullmatch(f"{_SIDE}x{_SIDE}", text.lower())
    if not found:
        raise ValueError("expected WIDTHxHEIGHT, each from 100 to 9999")
    return int(found[1]), int(found[2])


@click.command()
@click.argument("model", default="base")
@output_option
@click.option(
    "--precision",
    metavar="LIST",
    help="Any of fp32,fp16,int8, with commas between.  [default: all]",
)
@click.option("--tensorrt", is_flag=True, help="Also build TensorRT engines.")
@click.option(
    "--frame-size",
    type=_frame_size,
    metavar="WxH",
    help="A camera's width and height, as in 1000x960, for an engine that takes its frames whole.",
)
@click.option("--device", default="auto", metavar="cuda:N", help="The GPU to build engines for.")
@click.option(
    "--calib",
    type=FOLDER,
    multiple=True,
    help="A folder of photographs to calibrate INT8 on. May be repeated.",
)
@click.option(
    "--reference",
    type=FOLDER,
    help="A folder of photographs to check on AND copy into the bundle.",
)
@click.option(
    "--pin-backend",
    metavar="BACKEND",
    help="What `--backend auto` means for this bundle: openvino, onnxruntime or tensorrt.",
)
@click.option(
    "--pin-precision",
    metavar="PRECISION",
    help="What `--precision auto` means for this bundle: fp32, fp16 or int8.",
)
@click.option(
    "--threshold",
    type=float,
    metavar="P",
    help="The vessel probability to build in, from 0 to 1.  [default: the model's]",
)
def export(
    model: str,
    output: Path,
    precision: str | None,
    calib: tuple[Path, ...],
    reference: Path | None,
    **settings: Any,
) -> None:
    """Write MODEL as a bundle of ONNX files and engines, each checked against PyTorch."""
    from magnet.export import exporter
    from magnet.export.options import Options
    from magnet.export.tables import engine_table, parity_table

    note_unused_in(*calib, reference)
    options = Options(
        precisions=[name.strip() for name in precision.lower().split(",")] if precision else (),
        calib=[path for folder in calib for path in photographs_in(folder, "train")],
        reference=photographs_in(reference, "all") if reference else (),
        **settings,
    )
    manifest = exporter.export(model, output, options, on_stage=_show_stage)
    click.echo(as_text(parity_table(manifest.parity)))
    if manifest.engines:
        click.echo("\n" + as_text(engine_table(manifest.engines)))
    click.echo(f"next: magnet segment --sample -o out --model {shlex.quote(str(output))}")


def _show_stage(stage: str) -> None:
    click.echo(f"{stage} ...", err=True)
