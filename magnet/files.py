"""Checksums, and writes that appear whole or not at all."""

import hashlib
import json
import os
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

SEAL = "sha256"


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def sealed(record: Mapping[str, Any]) -> dict[str, Any]:
    """A JSON record with the checksum of all else in it, however it is laid out in a file."""
    content = {key: value for key, value in record.items() if key != SEAL}
    return content | {SEAL: sha256(json.dumps(content, sort_keys=True).encode())}


def seal_holds(record: Mapping[str, Any]) -> bool:
    return record.get(SEAL) == sealed(record)[SEAL]


def write_whole(path: Path, data: bytes, staging: Path | None = None) -> None:
    """The data waits under a hidden name in `staging`, or else beside its place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = (staging or path.parent) / f".{os.urandom(8).hex()}.partial"
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def replace_files(folder: Path, old: Collection[str], new: Mapping[str, bytes]) -> None:
    """Swap the files `old` for `new`, or on an error change nothing.

    All the work is inside `folder`, which may be a mount point.
    """
    with TemporaryDirectory(dir=folder, prefix=".", suffix=".partial") as scratch:
        staged = Path(scratch, "new")
        retired = Path(scratch, "old")
        for name, data in new.items():
            write_whole(staged / name, data)
        moves = [(folder / name, retired / name) for name in old]
        moves += [(staged / name, folder / name) for name in new]
        with ExitStack() as undo:
            for source, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                source.rename(target)
                undo.callback(target.rename, source)
            undo.pop_all()
    for subfolder in {(folder / name).parent for name in old} - {folder}:
        with suppress(OSError):  # it goes only if it is now empty
            subfolder.rmdir()
