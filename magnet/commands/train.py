import os
import shlex
from pathlib import Path
from typing import Any

import click

from magnet.commands.shared import FOLDER, POSITIVE, device_option, output_option, share_bar
from magnet.errors import require
from magnet.model.spec import VARIANTS
from magnet.training.memory import keep_freed_memory
from magnet.training.recipes import RECIPES

_LEAST_USEFUL_DICE = 0.3  # marking the whole field scores about 0.2


@click.command()
@click.argument("data", nargs=-1, required=True, type=FOLDER)
@output_option
@click.option("--recipe", type=click.Choice(list(RECIPES)), help="[default: base, or --from's]")
@click.option("--variant", type=click.Choice(list(VARIANTS)), help="An ablation or rival network.")
@click.option("--minutes", type=POSITIVE, help="Train for this long.")
@click.option("--steps", type=click.IntRange(1), help="Train this many steps.  [default: recipe's]")
@click.option("--batch", type=click.IntRange(1), help="Crops a step, in each process.")
@click.option("--learning-rate", type=POSITIVE)
@click.option("--diameter", type=int, help="The model's working diameter.")
@click.option(
    "--share", "shares", multiple=True, type=POSITIVE,
    help="How much a set counts; give one for each, in order.  [default: as their sizes]",
)  # fmt: skip
@click.option("--precision", default="auto", type=click.Choice(["auto", "fp32", "bf16"]))
@click.option("--from", "start_from", metavar="MODEL", help="Fine-tune these weights.")
@click.option("--resume", is_flag=True, help="Go on from the run's last checkpoint.")
@click.option("--seed", default=0, type=click.IntRange(0, 2**32 - 1))
@click.option("--licence", default="unspecified", help="Terms to record with the weights.")
@device_option
def train(data: tuple[Path, ...], output: Path, resume: bool, device: str, **settings: Any) -> None:
    """Train on the training parts of the labelled sets in DATA."""
    require("train", "torch", "safetensors")
    from magnet.commands.notes import note, note_unused_in
    from magnet.training import loop
    from magnet.training.checkpoints import Progress
    from magnet.training.planning import Options

    leads = os.environ.get("RANK", "0") == "0"
    if leads:
        note_unused_in(*data)
    keep_freed_memory()
    with share_bar(disable=not leads) as bar:

        def show(progress: Progress) -> None:
            dice = progress.validation_dice
            score = f", validation Dice {dice:.3f}" if dice else ""
            bar.set_postfix_str(f"step {progress.steps}, loss {progress.loss:.3f}{score}", False)
            bar.update(min(progress.done, 1) - bar.n)

        spec = loop.train(
            data,
            output,
            Options(**settings),
            resume=resume,
            device=device,
            on_step=show,
            on_note=note,
        )
    if spec is None:
        return
    scores = [dice for _, dice in spec.training["progress"]["validations"]]
    kept_the_start = spec.training.get("kept_starting_weights", False)
    if kept_the_start:
        click.echo(
            f"validation Dice fell to {scores[-1]:.4f} (before fine-tuning, {scores[0]:.4f}), so "
            f"the run keeps the weights of {spec.training['started_from']}, which are better"
        )
    elif scores:
        before = f" (before fine-tuning, {scores[0]:.4f})" if spec.training["started_from"] else ""
        click.echo(f"validation Dice {scores[-1]:.4f} at threshold {spec.threshold}{before}")
    click.echo(f"the weights and learning curves are in {output}")
    if scores and not kept_the_start and scores[-1] < _LEAST_USEFUL_DICE:
        click.echo("next: check the labels or train for longer, as this model finds few vessels")
        return
    run, photographs = shlex.quote(str(output)), shlex.quote(str(data[0]))
    click.echo(f"next: magnet export {run} -o BUNDLE --calib {photographs}")
