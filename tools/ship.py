"""Installs a finished run as a shipped model: weights, calibration table and bundle.

python tools/ship.py RUN DATA...
"""

import json
import shutil
from pathlib import Path

import click

from magnet.datasets import photographs_in
from magnet.export.calibration import TABLES
from magnet.export.exporter import export
from magnet.export.tables import parity_table
from magnet.files import sha256
from magnet.models import SHIPPED, find_model
from magnet.network.weights import read_tensors
from magnet.pages import as_text


@click.command()
@click.argument("run")
@click.argument("data", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def ship(run: str, data: tuple[Path, ...]) -> None:
    """The run's name says which model it replaces. Calibration uses DATA's training parts."""
    weights = find_model(run).require_weights()
    name = read_tensors(weights)[1].name
    if name not in SHIPPED:
        raise click.UsageError(f"the run is named {name}; expected {' or '.join(SHIPPED)}")
    target = find_model(name)
    assert target.bundle is not None
    names = {
        path: f"{folder.name}/{path.name}"
        for folder in data
        for path in photographs_in(folder, "train")
    }
    manifest = export(weights, target.bundle, calib=list(names), on_stage=click.echo)
    if weights.resolve() != target.require_weights().resolve():
        shutil.copyfile(weights, target.require_weights())
    by_checksum = {sha256(path.read_bytes()): label for path, label in names.items()}
    table = {
        "weights_sha256": manifest["weights_sha256"],
        "images": [by_checksum[digest] for digest in manifest["calibration"]["images_sha256"]],
        **manifest["calibration"],
    }
    (TABLES / f"{name}.json").write_text(json.dumps(table, indent=1) + "\n")
    click.echo(as_text(parity_table(manifest["parity"])))


if __name__ == "__main__":
    ship()
