"""Installs a finished run as a shipped model: weights, calibration table and bundle.

python tools/ship.py RUN [DATA...]
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from magnet.export.calibration import TABLES, ShippedTable
from magnet.export.exporter import export
from magnet.export.options import Options
from magnet.export.tables import parity_table
from magnet.files import sha256
from magnet.io.datasets import photographs_in
from magnet.model.finding import SHIPPED, WEIGHTS_FILE, find_model
from magnet.network.weights import load_network, network_checksum, write_tensors
from magnet.reports.pages import as_text


@click.command()
@click.argument("run")
@click.argument("data", nargs=-1, type=click.Path(exists=True, path_type=Path))
def ship(run: str, data: tuple[Path, ...]) -> None:
    """The run's name says which model it replaces. Calibration uses DATA's training parts.

    With a shipped name for RUN and no DATA, that model is only brought to the current format.
    """
    network, spec = load_network(find_model(run).require_weights())
    if spec.name not in SHIPPED:
        raise click.UsageError(f"the run is named {spec.name}; expected {' or '.join(SHIPPED)}")
    target = find_model(spec.name)
    assert target.bundle is not None
    names = {
        path: f"{folder.name}/{path.name}"
        for folder in data
        for path in photographs_in(folder, "train")
    }
    with TemporaryDirectory() as scratch:
        weights = Path(scratch, WEIGHTS_FILE)
        write_tensors(weights, network.state_dict(), spec)
        manifest = export(weights, target.bundle, Options(calib=list(names)), click.echo)
        shutil.copyfile(weights, target.require_weights())
    if data:
        assert manifest.calibration is not None
        by_checksum = {sha256(path.read_bytes()): label for path, label in names.items()}
        images = tuple(by_checksum[digest] for digest in manifest.calibration.images_sha256)
        table = ShippedTable(network_checksum(network, spec), images, manifest.calibration)
        table.write(TABLES / f"{spec.name}.json")
    click.echo(as_text(parity_table(manifest.parity)))


if __name__ == "__main__":
    ship()
