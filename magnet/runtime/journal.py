"""`results.jsonl`: which input each output came from, across all runs into one folder."""

import json
import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from magnet.errors import InputError, MagnetError
from magnet.files import write_whole

Record = dict[str, Any]

RESULTS_FILE = "results.jsonl"


class Journal:
    """Open one with `open_journal`."""

    def __init__(self, folder: Path) -> None:
        self._path, self.staging = folder / RESULTS_FILE, folder / ".magnet-partial"
        self._lock = threading.Lock()
        self._lines: dict[str, bytes] = {}  # by path; a fifth of the memory of parsed records
        self._names: dict[str, str] = {}
        try:
            # What follows the last newline is a line that a kill cut short.
            for line in self._path.read_bytes().split(b"\n")[:-1] if self._path.exists() else ():
                record = json.loads(line)
                self._lines[record["path"]] = line + b"\n"
                self._names[record["path"]] = record["name"]
            self._taken = {name.casefold() for name in self._names.values()}
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{self._path} is not as magnet wrote it; move it, or choose another folder"
            ) from error

    def earlier(self, path: str) -> Record:
        """An input's latest record, or an empty one."""
        return dict(json.loads(self._lines.get(path, b"{}")))

    def name_for(self, path: str, wanted: str) -> str:
        """The stem of an input's outputs: the one it had before, or one that no other input has."""
        if path not in self._names:
            name, count = wanted, 1
            while name.casefold() in self._taken:  # many file systems ignore case
                count += 1
                name = f"{wanted}.{count}"
            self._names[path] = name
            self._taken.add(name.casefold())
        return self._names[path]

    def add(self, record: Record) -> None:
        line = f"{json.dumps(record)}\n".encode()
        with self._lock:
            size = self._path.stat().st_size
            try:
                with self._path.open("ab") as file:
                    file.write(line)
            except OSError:
                os.truncate(self._path, size)  # or the next line would join a broken one
                raise
            self._lines[record["path"]] = line

    def compact(self) -> None:
        """Leave one line an input, in the order that they were named."""
        lines = (self._lines[path] for path in self._names if path in self._lines)
        write_whole(self._path, b"".join(lines), self.staging)


@contextmanager
def open_journal(folder: Path) -> Iterator[Journal]:
    folder.mkdir(parents=True, exist_ok=True)
    with _alone_in(folder):
        journal = Journal(folder)
        shutil.rmtree(journal.staging, ignore_errors=True)  # what a kill left
        journal.staging.mkdir()
        try:
            journal.compact()
            try:
                yield journal
            finally:
                journal.compact()
        finally:
            shutil.rmtree(journal.staging, ignore_errors=True)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Two runs into one folder would drop each other's lines and share names."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    handle = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network drives have no locks
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise MagnetError(f"another run is writing to {folder}") from None
        yield
    finally:
        os.close(handle)
