"""The options that several commands have."""

from collections.abc import Callable
from pathlib import Path

import click

from magnet.runtime import options

Command = Callable[..., None]

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
POSITIVE = click.FloatRange(0, min_open=True)

output_option = click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to write.",
)
device_option = click.option(
    "--device",
    default="auto",
    metavar="DEVICE",
    help="Where to compute: auto, cpu, cuda or cuda:N.",
)


def runtime_options(
    model: str | None = "base", mode: str | None = "dense"
) -> Callable[[Command], Command]:
    """`Segmenter`'s options, with these defaults."""
    decorators = [
        click.option(
            "--model",
            default=model,
            metavar="MODEL",
            help="base, fast, a bundle's folder, a run's folder or a safetensors file.",
        ),
        click.option(
            "--backend",
            default="auto",
            type=click.Choice(options.BACKENDS),
            help="What runs the network; auto is the fastest that is at hand.",
        ),
        device_option,
        click.option(
            "--precision",
            default="auto",
            type=click.Choice(options.PRECISIONS),
            help="The network's arithmetic; auto is int8 on a CPU.",
        ),
        click.option(
            "--mode",
            default=mode,
            type=click.Choice(options.MODES),
            help="One pass over the frame, or the paper's overlapping patches.",
        ),
        click.option(
            "--stride",
            type=int,
            metavar="PIXELS",
            help="From one patch to the next, up to a patch's side.  [default: a third of that]",
        ),
        click.option(
            "--diameter",
            type=int,
            metavar="PIXELS",
            help="The width that the field of view is scaled to, from 96 to 4096.  "
            "[default: the model's]",
        ),
        click.option(
            "--threshold",
            type=float,
            metavar="P",
            help="A pixel is vessel above this probability, from 0 to 1.  [default: the model's]",
        ),
        click.option(
            "--threads",
            type=int,
            metavar="N",
            help="How many threads the network may use.  [default: all usable cores]",
        ),
        click.option(
            "--batch",
            type=int,
            metavar="N",
            help="Patches in one call, up to 4096.  [default: by patch size and device]",
        ),
    ]

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate
