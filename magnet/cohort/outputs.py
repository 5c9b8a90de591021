"""A run's output files. Only what magnet wrote, and nobody changed, is replaced or deleted."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from magnet.cohort.record import Earlier
from magnet.files import sha256
from magnet.io.listing import OUTPUT_ENDINGS


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    inputs: frozenset[str]  # real paths that this run reads, and so must leave alone

    def intact(self, record: Earlier | None) -> dict[str, str]:
        """The record's outputs that are still on disk as they were written, by kind."""
        if record is None:
            return {}
        digests = record.outputs_sha256 or {}
        files = {kind: record.name + OUTPUT_ENDINGS[kind] for kind in digests}
        return {kind: file for kind, file in files.items() if self._holds(file, digests[kind])}

    def in_the_way(self, planned: Mapping[str, str], own: Mapping[str, str]) -> list[str]:
        """Which of the `planned` files, given with their checksums, would destroy another file.

        A file that holds the planned bytes already is none: a killed run leaves those.
        """
        obstacles = []
        for file, digest in planned.items():
            is_magnets = file in own.values() or self._holds(file, digest)
            may_go = is_magnets and self._is_replaceable(file)
            if os.path.lexists(self.path / file) and not may_go:
                obstacles.append(file)
        return obstacles

    def delete(self, own_file: str) -> None:
        if self._is_replaceable(own_file):
            (self.path / own_file).unlink(missing_ok=True)

    def _is_replaceable(self, file: str) -> bool:
        place = self.path / file
        return not place.is_symlink() and os.path.realpath(place) not in self.inputs

    def _holds(self, file: str, digest: str) -> bool:
        place = self.path / file
        with suppress(OSError):
            return place.is_file() and sha256(place.read_bytes()) == digest
        return False
