"""Checksums, and writes that appear whole or not at all."""

import hashlib
import os
from pathlib import Path
from tempfile import TemporaryDirectory


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def write_whole(path: Path, data: bytes, staging: Path | None = None) -> None:
    """The data waits under a hidden name in `staging`, or else beside its place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = (staging or path.parent) / f".{os.urandom(8).hex()}.partial"
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_folder(folder: Path, files: dict[str, bytes]) -> None:
    """Make `folder` hold exactly `files`, in place of whatever it held."""
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=".", suffix=".partial") as scratch:
        fresh, old = Path(scratch, "new"), Path(scratch, "old")
        for name, data in files.items():
            write_whole(fresh / name, data)
        if folder.exists():
            folder.rename(old)
        fresh.rename(folder)
