"""`results.jsonl`: which input each output came from, across all runs into one folder."""

import codecs
import json
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from magnet.cohort.record import LINE_START, Record, decode_bare, decode_record, encode_record
from magnet.errors import InputError
from magnet.files import write_whole
from magnet.io.locks import alone_in

RESULTS_FILE = "results.jsonl"


class Journal:
    """Open one with `open_journal`."""

    def __init__(self, folder: Path) -> None:
        self.staging = folder / ".magnet-partial"  # where files wait until they are whole
        self._path = folder / RESULTS_FILE
        self._lock = threading.Lock()
        self._lines: dict[str, bytes] = {}  # by path; a fifth of the memory of parsed records
        self._names: dict[str, str] = {}
        self._counts: dict[str, int] = {}  # the last number given to each repeated name
        for line in _whole_lines(self._path):
            try:
                record = decode_bare(line)
            except ValueError as error:
                raise InputError(
                    f"{self._path} is not as magnet wrote it; move it, or choose another folder"
                ) from error
            self._lines[record.path] = line + b"\n"
            self._names[record.path] = record.name
        self._taken = {name.casefold() for name in self._names.values()}

    def latest(self, path: str) -> Record | None:
        line = self._lines.get(path)
        return decode_record(line) if line else None

    def name_for(self, path: str, wanted: str) -> str:
        """The stem of an input's outputs: the one it had before, or one that no other input has."""
        return self._names.get(path) or self.rename(path, wanted)

    def rename(self, path: str, wanted: str) -> str:
        """Give an input the first stem of `wanted`, `wanted.2` and so on that none has had."""
        with self._lock:
            name = wanted
            count = self._counts.get(wanted, 1)
            while name.casefold() in self._taken:  # many file systems ignore case
                count += 1
                name = f"{wanted}.{count}"
            if count > 1:
                self._counts[wanted] = count
            self._names[path] = name
            self._taken.add(name.casefold())
            return name

    def add(self, record: Record) -> None:
        line = encode_record(record)
        with self._lock:
            size = self._path.stat().st_size
            try:
                with self._path.open("ab") as file:
                    file.write(line)
            except OSError:
                os.truncate(self._path, size)  # or the next line would join a broken one
                raise
            self._lines[record.path] = line

    def compact(self) -> None:
        """Leave one line an input, in the order that they were named."""
        lines = (self._lines[path] for path in self._names if path in self._lines)
        write_whole(self._path, b"".join(lines), self.staging)


@contextmanager
def open_journal(folder: Path) -> Iterator[Journal]:
    with alone_in(folder):  # two runs would drop each other's lines and share names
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


def _whole_lines(path: Path) -> list[bytes]:
    """The lines, as an editor may have saved them, less one that a kill cut short."""
    text = path.read_bytes().removeprefix(codecs.BOM_UTF8) if path.exists() else b""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if lines and _is_cut_short(lines[-1]):
        lines.pop()
    return lines


def _is_cut_short(line: bytes) -> bool:
    written = line.rstrip(b"\0")  # a power cut leaves zeros
    if not (written.startswith(LINE_START) or LINE_START.startswith(written)):
        return False
    try:
        json.loads(line)
    except ValueError:
        return True
    return False
