"""Compiled networks on disk, which spare a new process most of its start.

It is only ever a shortcut: an entry that is missing, damaged or unwritable is compiled again.
"""

import os
from contextlib import suppress
from pathlib import Path

from magnet.files import sha256, write_whole

_KEPT = 64  # of one to three megabytes each
_DIGEST = 64


def read(key: str) -> bytes | None:
    with suppress(OSError):
        stored = _path(key).read_bytes()
        if stored[:_DIGEST] == _digest(key, stored[_DIGEST:]):
            return stored[_DIGEST:]
    return None


def write(key: str, blob: bytes) -> None:
    with suppress(OSError):
        path = _path(key)
        write_whole(path, _digest(key, blob) + blob)
        for old in sorted(path.parent.glob("magnet-*.blob"), key=os.path.getmtime)[:-_KEPT]:
            old.unlink()


def _digest(key: str, blob: bytes) -> bytes:
    return sha256(key.encode() + blob).encode()


def _path(key: str) -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.environ.get("MAGNET_CACHE", os.path.join(shared, "magnet"))
    if not folder or folder.startswith("~"):
        raise OSError("the cache is switched off, or there is no home folder")
    return Path(folder, f"magnet-{sha256(key.encode())[:32]}.blob")
