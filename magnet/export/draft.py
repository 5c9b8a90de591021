"""A bundle in memory. Nothing reaches the disk until all of it has passed its checks."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from magnet.errors import ModelError, UsageError
from magnet.files import replace_files, sha256
from magnet.io.listing import is_system_name
from magnet.io.locks import WINDOWS_LOCK_FILE
from magnet.model.artifacts import Artifact
from magnet.model.bundle import Bundle
from magnet.model.finding import MANIFEST_FILE
from magnet.model.manifest import EngineRecord, Manifest, Provenance
from magnet.version import __version__


@dataclass
class Draft:
    manifest: Manifest
    files: dict[str, bytes]

    @classmethod
    def of(cls, bundle: Bundle) -> "Draft":
        return cls(bundle.manifest, {name: bundle.read(name) for name in bundle.manifest.files})

    def add(self, artifact: Artifact, data: bytes, tools: dict[str, str]) -> None:
        """Add a network file, with the record of where it came from."""
        calibration = self.manifest.calibration if artifact.is_calibrated else None
        provenance = Provenance(
            artifact,
            weights_sha256=self.manifest.weights_sha256,
            calibration_images_sha256=calibration.images_sha256 if calibration else (),
            tools={"magnet": __version__, **tools},
        )
        self.files[artifact.file] = data
        all_provenance = self.manifest.provenance | {artifact.file: provenance}
        self.manifest = replace(self.manifest, provenance=all_provenance)

    def put_engine(self, record: EngineRecord) -> None:
        by_file = {engine.file: engine for engine in (*self.manifest.engines, record)}
        self.manifest = replace(self.manifest, engines=tuple(by_file.values()))

    def contents(self) -> dict[str, bytes]:
        checksums = {name: sha256(data) for name, data in self.files.items()}
        self.manifest = replace(self.manifest, files=checksums)
        return self.files | {MANIFEST_FILE: self.manifest.encode()}

    def write(self, folder: Path) -> None:
        earlier = earlier_bundle(folder)
        outdated = [MANIFEST_FILE, *earlier.manifest.files] if earlier else []
        replace_files(folder, outdated, self.contents())


def earlier_bundle(folder: Path) -> Bundle | None:
    """The bundle that writing `folder` would replace. Raises if anything else would be lost."""
    bundle = None
    try:
        if (folder / MANIFEST_FILE).is_file():
            bundle = Bundle(folder)
            bundle.check_files()
    except ModelError as error:
        raise UsageError(f"{error}; so as not to lose it, choose a new folder") from error
    own = {Path(name) for name in (MANIFEST_FILE, *bundle.manifest.files)} if bundle else set()
    if stranger := next(_strangers(folder, folder, own), None):
        raise UsageError(f"{stranger} is no part of a bundle; choose a new folder")
    return bundle


def _strangers(place: Path, root: Path, own: set[Path]) -> Iterator[Path]:
    """Files, links and folders under `place` that are not among a bundle's `own` files."""
    for name in sorted(os.listdir(place)):
        path = place / name
        relative = path.relative_to(root)
        if is_system_name(name) or name == WINDOWS_LOCK_FILE:
            continue
        if path.is_symlink():
            yield path
        elif any(relative in file.parents for file in own):
            yield from _strangers(path, root, own)
        elif relative not in own:
            yield path
