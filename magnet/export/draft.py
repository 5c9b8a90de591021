"""A bundle in memory. Nothing reaches the disk until all of it has passed its checks."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from magnet.errors import ModelError, UsageError
from magnet.files import replace_files, sealed, sha256
from magnet.io.listing import is_system_name
from magnet.io.locks import WINDOWS_LOCK_FILE
from magnet.model.bundle import BUNDLE_FORMAT, Bundle
from magnet.model.finding import MANIFEST_FILE
from magnet.version import __version__


@dataclass
class Draft:
    manifest: dict[str, Any]
    files: dict[str, bytes]

    @classmethod
    def of(cls, bundle: Bundle) -> "Draft":
        return cls(dict(bundle.manifest), {name: bundle.read(name) for name in bundle.files})

    def add(
        self, name: str, data: bytes, made_from: str, calibrated: bool, tools: dict[str, str]
    ) -> None:
        """Add a network file, with the record of where it came from."""
        self.files[name] = data
        self.manifest.setdefault("provenance", {})[name] = {
            "made_from": made_from,
            "weights_sha256": self.manifest["weights_sha256"],
            "calibration_images_sha256": (
                self.manifest["calibration"]["images_sha256"] if calibrated else []
            ),
            "tools": {"magnet": __version__, **tools},
        }

    def contents(self) -> dict[str, bytes]:
        self.manifest["files"] = {name: sha256(data) for name, data in self.files.items()}
        self.manifest = sealed(self.manifest | {"format_version": BUNDLE_FORMAT})
        return self.files | {MANIFEST_FILE: f"{json.dumps(self.manifest, indent=1)}\n".encode()}

    def write(self, folder: Path) -> None:
        earlier = earlier_bundle(folder)
        replace_files(folder, [MANIFEST_FILE, *earlier.files] if earlier else [], self.contents())


def earlier_bundle(folder: Path) -> Bundle | None:
    """The bundle that writing `folder` would replace. Raises if anything else would be lost."""
    bundle = None
    try:
        if (folder / MANIFEST_FILE).is_file():
            bundle = Bundle(folder)
            bundle.check_files()
    except ModelError as error:
        raise UsageError(f"{error}; so as not to lose it, choose a new folder") from error
    own = {Path(name) for name in (MANIFEST_FILE, *bundle.files)} if bundle else set()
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
