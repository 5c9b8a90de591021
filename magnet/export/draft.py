"""A bundle in memory. Nothing reaches the disk until all of it has passed its checks."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from magnet.bundle import Bundle
from magnet.errors import UsageError
from magnet.files import sha256, write_folder
from magnet.models import MANIFEST_FILE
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
        return self.files | {MANIFEST_FILE: f"{json.dumps(self.manifest, indent=1)}\n".encode()}

    def write(self, folder: Path) -> None:
        earlier_bundle(folder)
        write_folder(folder, self.contents())


def earlier_bundle(folder: Path) -> Bundle | None:
    """The bundle that writing `folder` would replace. Raises if anything else would be lost."""
    present = {p.relative_to(folder).as_posix() for p in folder.rglob("*") if not p.is_dir()}
    bundle = Bundle(folder) if MANIFEST_FILE in present else None
    if folder.is_file() or present - ({MANIFEST_FILE, *bundle.files} if bundle else set()):
        raise UsageError(f"{folder} holds files that are no part of a bundle; choose a new folder")
    return bundle
