"""The `magnet` command."""

import logging
import warnings
from typing import Any

import click
from PIL import Image

from magnet.commands.bench import bench
from magnet.commands.check import check
from magnet.commands.evaluate import evaluate
from magnet.commands.export import export
from magnet.commands.segment import segment
from magnet.commands.study import run_study
from magnet.commands.train import train
from magnet.errors import MagnetError, UsageError, is_out_of_memory
from magnet.version import __version__


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        logging.getLogger("tifffile").disabled = True  # it names no file, and faults raise
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # we have a limit
                warnings.filterwarnings("ignore", module="pydicom")  # they quote patients' tags
                return super().invoke(ctx)
        except UsageError as error:
            raise click.UsageError(str(error)) from error
        except (MagnetError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except Exception as error:
            if is_out_of_memory(error):
                raise click.ClickException("not enough memory; free some and try again") from error
            raise


@click.group(
    cls=_Commands,
    commands=[segment, train, run_study, export, evaluate, bench, check],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, prog_name="magnet")
def main() -> None:
    """Segment the blood vessels in retinal photographs. Not a certified medical device."""
