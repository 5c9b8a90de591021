import os
import shlex
from pathlib import Path
from typing import Any

import click

from magnet.commands.notes import note, note_unused_in
from magnet.commands.options import FOLDER, POSITIVE, device_option, output_option
from magnet.commands.progress import ShareBar
from magnet.errors import require
from magnet.model.spec import VARIANTS
from magnet.model.training_record import Progress, TrainingRecord
from magnet.training.memory import keep_freed_memory
from magnet.training.options import PRECISIONS, Options
from magnet.training.recipes import RECIPES

_LEAST_USEFUL_DICE = 0.3  # marking the whole field scores about 0.2


@click.command()
@click.argument("data", nargs=-1, type=FOLDER)
@output_option
@click.option(
    "--recipe",
    type=click.Choice(list(RECIPES)),
    help="The network and how it is trained.  [default: base, or that of --from]",
)
@click.option(
    "--variant",
    type=click.Choice(list(VARIANTS)),
    help="One of the paper's other networks, in place of the recipe's.",
)
@click.option("--minutes", type=POSITIVE, metavar="N", help="Stop after this many minutes.")
@click.option(
    "--steps",
    type=click.IntRange(1),
    metavar="N",
    help="Stop after this many steps.  [default: the recipe's]",
)
@click.option(
    "--batch",
    type=click.IntRange(1),
    metavar="N",
    help="Crops in a step, in each process.  [default: the recipe's]",
)
@click.option(
    "--learning-rate",
    type=POSITIVE,
    metavar="RATE",
    help="The peak rate, such as 0.003.  [default: the recipe's, or a fifth of it with --from]",
)
@click.option(
    "--diameter",
    type=int,
    metavar="PIXELS",
    help="The width that the field of view is scaled to, from 96 to 4096.  [default: the recipe's]",
)
@click.option(
    "--share",
    "shares",
    multiple=True,
    type=POSITIVE,
    metavar="N",
    help="How much a set counts; give one for each of DATA and then of --unlabelled, in order.  "
    "[default: as their sizes, with half for what a teacher labels]",
)
@click.option(
    "--teacher",
    metavar="MODEL",
    help="Learn from this model's probabilities too: base, fast, a bundle, a run or a safetensors "
    "file. It labels the --unlabelled photographs, or else those of DATA.",
)
@click.option(
    "--unlabelled",
    multiple=True,
    type=FOLDER,
    metavar="DIR",
    help="A folder of photographs for --teacher to label; may be repeated. Its labels and its "
    "validation and test parts are never used.",
)
@click.option(
    "--precision",
    default="auto",
    type=click.Choice(PRECISIONS),
    help="The arithmetic of training; auto is bf16 where the hardware has it.",
)
@click.option(
    "--from",
    "start_from",
    metavar="MODEL",
    help="Fine-tune these weights: base, fast, a run or a safetensors file.",
)
@click.option("--resume", is_flag=True, help="Go on from the run's last checkpoint.")
@click.option(
    "--seed",
    default=0,
    type=click.IntRange(0, 2**32 - 1),
    metavar="N",
    help="Decides the first weights, the validation photographs and the crops.",
)
@click.option(
    "--licence",
    default="unspecified",
    metavar="TEXT",
    help="The terms to record with the weights, such as CC-BY-4.0.",
)
@device_option
def train(data: tuple[Path, ...], output: Path, resume: bool, device: str, **settings: Any) -> None:
    """Train on the training parts of the labelled sets in DATA.

    With --teacher and --unlabelled, DATA may be left out.
    """
    require("train", "torch", "safetensors")
    from magnet.training import loop

    is_first_process = os.environ.get("RANK", "0") == "0"
    if is_first_process:
        note_unused_in(*data)
    keep_freed_memory()
    options = Options(**settings)
    with ShareBar(disable=not is_first_process) as bar:
        spec = loop.train(
            data,
            output,
            options,
            resume=resume,
            device=device,
            on_step=lambda progress: bar.show(progress.done, _in_words(progress)),
            on_note=note,
        )
    if spec and spec.training:
        if spec.training.progress.validations:
            click.echo(_verdict(spec.training, spec.threshold))
        click.echo(f"the weights and learning curves are in {output}")
        photographs = data[0] if data else Path(options.unlabelled[0])
        click.echo(f"next: {_next_step(spec.training, output, photographs)}")


def _in_words(progress: Progress) -> str:
    words = f"step {progress.steps}, loss {progress.loss:.3f}"
    if progress.validation_dice:
        words += f", validation Dice {progress.validation_dice:.3f}"
    return words


def _verdict(record: TrainingRecord, threshold: float) -> str:
    _, first = record.progress.validations[0]
    _, last = record.progress.validations[-1]
    before = f" (before fine-tuning, {first:.4f})" if record.started_from else ""
    measure = "validation Dice" if record.data else f"Dice against {record.teacher}'s masks"
    if record.kept_starting_weights:
        return (
            f"{measure} fell to {last:.4f}{before}, so the run keeps the weights of "
            f"{record.started_from}, which are better"
        )
    return f"{measure} {last:.4f} at threshold {threshold}{before}"


def _next_step(record: TrainingRecord, run: Path, photographs: Path) -> str:
    dice = record.progress.validation_dice
    if dice is not None and dice < _LEAST_USEFUL_DICE and not record.kept_starting_weights:
        suspect = "labels" if record.data else "photographs"
        return f"check the {suspect} or train for longer, as this model finds few vessels"
    return shlex.join(["magnet", "export", str(run), "-o", "BUNDLE", "--calib", str(photographs)])
