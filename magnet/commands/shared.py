"""The options and progress bars that several commands have."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from magnet.runtime import options

Command = Callable[..., None]

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
POSITIVE = click.FloatRange(0, min_open=True)
output_option = click.option(
    "-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path),
    help="The folder to write.",
)  # fmt: skip
device_option = click.option("--device", default="auto", help="auto, cpu, cuda or cuda:N.")


def runtime_options(
    model: str | None = "base", mode: str | None = "dense"
) -> Callable[..., Command]:
    """`Segmenter`'s options, with these defaults."""
    option = click.option
    chain = (
        option("--model", default=model, help="base, fast, a bundle, a run or a weights file."),
        option("--backend", default="auto", type=click.Choice(options.BACKENDS)),
        device_option,
        option("--precision", default="auto", type=click.Choice(options.PRECISIONS)),
        option("--mode", default=mode, type=click.Choice(options.MODES)),
        option("--stride", type=int, help="Between patches.  [default: a third of a patch]"),
        option("--diameter", type=int, help="Working diameter.  [default: the model's]"),
        option("--threshold", type=float, help="Vessel probability.  [default: the model's]"),
        option("--threads", type=int, help="For the network.  [default: all usable cores]"),
        option(
            "--batch", type=int, help="Patches in one call.  [default: by patch size and device]"
        ),
    )

    def decorate(command: Command) -> Command:
        for link in reversed(chain):
            command = link(command)
        return command

    return decorate


def bar(items: Iterable[Any] | None = None, **settings: Any) -> "tqdm[Any]":
    """A progress bar that a log file gets only now and then."""
    return tqdm(items, mininterval=0.1 if sys.stderr.isatty() else 30, **settings)


def share_bar(**settings: Any) -> "tqdm[Any]":
    """A bar from 0 to 1."""
    form = "{desc}{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    return bar(total=1.0, bar_format=form, **settings)


def what_ran(described: dict[str, Any]) -> str:
    return "{model}: {backend} {precision} on {device}".format(**described)
