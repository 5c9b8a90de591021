"""Keeps two runs out of one folder. The system frees the lock if a run is killed."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from magnet.errors import MagnetError

WINDOWS_LOCK_FILE = ".magnet-lock"


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """Make `folder` and hold it. If it is new and nothing gets written, it is removed again."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    busy = MagnetError(f"another run is writing to {folder}")
    lock = _lock_a_file if sys.platform == "win32" else _lock_the_folder
    is_held = False
    try:
        with lock(folder, busy):
            is_held = True
            yield
    finally:
        if is_new and is_held:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def _lock_the_folder(folder: Path, busy: MagnetError) -> Iterator[None]:
    import fcntl

    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise busy from None
        except OSError:
            pass  # some network drives have no locks
        yield
    finally:
        os.close(handle)


@contextmanager
def _lock_a_file(folder: Path, busy: MagnetError) -> Iterator[None]:
    """Windows cannot lock a folder."""
    import msvcrt

    path = folder / WINDOWS_LOCK_FILE
    with path.open("ab") as file:
        try:
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)  # type: ignore[attr-defined]
        except PermissionError:
            raise busy from None
        try:
            yield
        finally:
            file.close()
            with suppress(PermissionError):  # the next run has it open already
                path.unlink()
