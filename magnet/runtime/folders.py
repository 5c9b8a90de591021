"""Segments files and folders into an output folder, and redoes only what is outdated."""

import errno
import os
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from magnet.errors import InputError, MagnetError
from magnet.files import sha256, write_whole
from magnet.images import decode_image, encode_image, naming, read_file
from magnet.listing import walk
from magnet.runtime.journal import RESULTS_FILE, Journal, Record, open_journal
from magnet.runtime.overlap import overlapped
from magnet.runtime.overlay import draw_overlay
from magnet.runtime.segmenter import Segmenter

_ENDINGS = {"mask": ".mask.png", "overlay": ".overlay.jpg", "probability": ".probability.png"}
_OUTPUTS = (*_ENDINGS.values(), RESULTS_FILE)


@dataclass(frozen=True)
class Inputs:
    names: dict[str, str]  # each path once, with the relative path its outputs are named after
    at_risk: frozenset[str]  # real paths of the inputs that an output could land on


def find_inputs(paths: Sequence[Path]) -> Inputs:
    """Every file in a folder counts, whatever its extension, but for hidden ones and outputs."""
    found: dict[str, tuple[str, str]] = {}
    at_risk = set()
    for path in paths:
        if not path.is_dir():
            found.setdefault(os.path.abspath(path), (str(path), path.name))
            at_risk.add(os.path.realpath(path))
            continue
        prefix, root = f"{path.resolve().name}/" * (len(paths) > 1), os.path.abspath(path)
        files = [(name, entry) for name, entry in walk(path) if not name.endswith(_OUTPUTS)]
        if not files:
            raise InputError(f"{path} holds no photographs")
        for name, entry in files:
            place = os.path.join(root, name.replace("/", os.sep))
            found.setdefault(place, (entry.path, (prefix + name).lstrip("/")))
            if entry.is_symlink():
                at_risk.add(os.path.realpath(entry))
    return Inputs(dict(found.values()), frozenset(at_risk))


def segment_files(
    segmenter: Segmenter, inputs: Inputs, folder: Path, *, overlay: bool, probability: bool
) -> Generator[tuple[Record, bool], None, None]:
    """Yield each input's record, and whether an earlier run had done it.

    An input that fails does not stop the rest. A full disk does.
    """
    wanted = {"mask": True, "overlay": overlay, "probability": probability}
    with open_journal(folder) as journal:
        run = _Run(segmenter, inputs, folder, [kind for kind in wanted if wanted[kind]], journal)
        names = inputs.names.items()
        jobs = ((path, journal.name_for(os.path.abspath(path), name)) for path, name in names)
        yield from overlapped(lambda job: run.handle(*job), jobs)


@dataclass(frozen=True)
class _Run:
    segmenter: Segmenter
    inputs: Inputs
    folder: Path
    kinds: Sequence[str]
    journal: Journal

    def handle(self, path: str, name: str) -> tuple[Record, bool]:
        earlier = self.journal.earlier(os.path.abspath(path))
        record: Record = {"input": path, "status": "failed", "mask": None, "reason": None}
        basis = self.segmenter.describe() | {"path": os.path.abspath(path), "name": name}
        intact, reused = self._intact(earlier, name), False
        try:
            with naming(path):
                data = read_file(path)
            basis["input_sha256"] = sha256(data)
            current = earlier.items() >= basis.items()
            if reused := current and set(self.kinds) <= set(intact):
                record = earlier | {"input": path}
            else:
                record |= self._segment(path, data, name)
                self._settle(record, earlier, [k for k in intact if k not in self.kinds], current)
        except InputError as error:
            record["reason"] = str(error)
            if isinstance(error.__cause__, InputError):  # it was read, and is not what it was
                self._settle(record, earlier, intact, current=False)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise MagnetError(
                    f"{self.folder}: {error.strerror}; make room, and run the same command to go on"
                ) from error
            record["reason"] = f"{path}: cannot write its outputs: {error.strerror}"
        record |= basis
        if record != earlier:
            self.journal.add(record)  # here, so that work in flight at Ctrl-C is recorded too
        return record, reused

    def _intact(self, record: Record, name: str) -> list[str]:
        """The kinds of output that are still on disk as the record says they were written."""
        kinds = []
        for kind, digest in record.get("outputs_sha256", {}).items():
            with suppress(OSError):
                if sha256((self.folder / (name + _ENDINGS[kind])).read_bytes()) == digest:
                    kinds.append(kind)
        return kinds

    def _settle(self, record: Record, earlier: Record, spare: list[str], current: bool) -> None:
        """Outputs that only an earlier run asked for stay if they are current, and else go."""
        for kind in spare:
            file = earlier["name"] + _ENDINGS[kind]
            if current:
                record[kind], record["outputs_sha256"][kind] = file, earlier["outputs_sha256"][kind]
            elif os.path.realpath(self.folder / file) not in self.inputs.at_risk:
                (self.folder / file).unlink()

    def _segment(self, path: str, data: bytes, name: str) -> Record:
        files = {kind: name + _ENDINGS[kind] for kind in self.kinds}
        for kind, file in files.items():
            if os.path.realpath(self.folder / file) in self.inputs.at_risk:
                raise InputError(f"{path}: its {kind} would overwrite the input {file}")
        with naming(path):
            frame = decode_image(data)
        result = self.segmenter.segment(frame)
        pictures = {
            "mask": lambda: result.mask,
            "overlay": lambda: draw_overlay(frame, result),
            "probability": result.probability_levels,
        }
        digests = {}
        for kind, file in files.items():
            encoded = encode_image(pictures[kind](), Path(file).suffix)
            write_whole(self.folder / file, encoded, self.journal.staging)
            digests[kind] = sha256(encoded)
        return dict[str, Any](files) | {
            "status": "flagged" if result.flags else "ok",
            "reason": result.reason,
            "flags": result.flags,
            "fov_diameter": round(result.fov_diameter),
            "outputs_sha256": digests,
        }
