"""Segments files and folders into an output folder, and redoes only what is outdated."""

import errno
import os
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from magnet.cohort.journal import RESULTS_FILE, Journal, Record, open_journal
from magnet.cohort.outputs import OutputFolder
from magnet.errors import InputError, MagnetError, is_out_of_memory
from magnet.files import sha256, write_whole
from magnet.io.images import decode_image, encode_image, naming, read_file
from magnet.io.listing import OUTPUT_ENDINGS, walk
from magnet.runtime.overlay import draw_overlay
from magnet.runtime.read_ahead import map_ahead
from magnet.runtime.result import Result
from magnet.runtime.segmenter import Segmenter

_OUTPUTS = (*OUTPUT_ENDINGS.values(), RESULTS_FILE)
_LONGEST_JPEG_SIDE = 65_500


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
    kinds = [kind for kind in wanted if wanted[kind]]
    with open_journal(folder) as journal:
        run = _Run(segmenter, OutputFolder(folder, inputs.at_risk), kinds, journal)
        jobs = (
            _Job(path, name, journal.name_for(os.path.abspath(path), name))
            for path, name in inputs.names.items()
        )
        yield from map_ahead(run.handle, jobs)


@dataclass(frozen=True)
class _Job:
    path: str  # as it was given
    plain_name: str
    name: str  # the stem of its outputs, which has a number if the plain name was taken


@dataclass(frozen=True)
class _Run:
    segmenter: Segmenter
    outputs: OutputFolder
    kinds: Sequence[str]
    journal: Journal

    def handle(self, job: _Job) -> tuple[Record, bool]:
        place = os.path.abspath(job.path)
        latest = self.journal.earlier(place)
        done = latest.get("last_success", latest)  # the record that the files on disk belong to
        basis = self.segmenter.describe() | {"path": place, "name": job.name}
        reused = is_current = False
        try:
            with naming(job.path):
                data = read_file(job.path)
            basis["input_sha256"] = sha256(data)
            own = self.outputs.intact(done)
            is_current = done.items() >= basis.items()
            reused = is_current and set(self.kinds) <= set(own)
            if reused:
                record = done | {"input": job.path}
            else:
                # Outputs that only an earlier run asked for stay for as long as they are right.
                kinds = [*self.kinds, *(own if is_current else ())]
                record = self._segment(job, data, kinds, own)
                record |= basis | {"name": record["name"]}
        except Exception as error:
            worked_before = is_current and done["status"] != "failed"
            record = {"input": job.path, "status": "failed", "mask": None}
            record |= {"reason": self._reason(job, error, worked_before), **basis}
            if _is_another_file(basis, done, error):
                for file in self.outputs.intact(done).values():
                    self.outputs.delete(file)
            elif done.get("outputs_sha256"):
                record["last_success"] = done
        if record != latest:
            self.journal.add(record)  # here, so that work in flight at Ctrl-C is recorded too
        return record, reused

    def _reason(self, job: _Job, error: Exception, worked_before: bool) -> str:
        """Why one photograph failed. An error that would fail them all is raised."""
        if is_out_of_memory(error):
            return f"{job.path}: not enough memory; free some, and run the same command to go on"
        if isinstance(error, InputError) and worked_before:  # some decoders blame the file
            return f"{job.path}: unchanged, so probably not enough memory ({error.__cause__})"
        if isinstance(error, InputError):
            return str(error)
        if isinstance(error, MagnetError):
            raise error
        if not isinstance(error, OSError):
            return f"{job.path}: {type(error).__name__}: {error}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            advice = "make room, and run the same command to go on"
            raise MagnetError(f"{self.outputs.path}: {error.strerror}; {advice}") from error
        return f"{job.path}: cannot write its outputs: {error.strerror}"

    def _segment(self, job: _Job, data: bytes, kinds: list[str], own: dict[str, str]) -> Record:
        """`own` has the files of an earlier run, which these replace."""
        with naming(job.path):
            frame = decode_image(data)
        result = self.segmenter.segment(frame)
        with naming(job.path):
            encoded = {
                kind: _encode(kind, frame, result) for kind in OUTPUT_ENDINGS if kind in kinds
            }
        digests = {kind: sha256(content) for kind, content in encoded.items()}
        name, kept = self._free_name(job, digests, own)
        files = {kind: name + OUTPUT_ENDINGS[kind] for kind in encoded}
        for kind, file in files.items():
            write_whole(self.outputs.path / file, encoded[kind], self.journal.staging)
        for file in set(own.values()) - set(files.values()):
            self.outputs.delete(file)
        return {
            "input": job.path,
            "status": "flagged" if result.flags else "ok",
            **files,
            "reason": result.reason,
            "flags": result.flags,
            "fov_diameter": round(result.fov_diameter),
            "outputs_sha256": digests,
            "kept": kept,
            "name": name,
        }

    def _free_name(
        self, job: _Job, digests: dict[str, str], own: dict[str, str]
    ) -> tuple[str, list[str]]:
        """A stem whose files destroy nothing, and the files that stood in the way of others."""
        name = job.name
        kept: list[str] = []
        while True:
            planned = {name + OUTPUT_ENDINGS[kind]: digest for kind, digest in digests.items()}
            obstacles = self.outputs.in_the_way(planned, own)
            if not obstacles:
                return name, kept
            kept += obstacles
            name = self.journal.rename(os.path.abspath(job.path), job.plain_name)


def _is_another_file(basis: Record, done: Record, error: Exception) -> bool:
    """Whether an input that failed was seen to differ from the one that has outputs."""
    if "input_sha256" in basis:
        return basis["input_sha256"] != done.get("input_sha256")
    return isinstance(error.__cause__, InputError)  # it opened, and is no picture at all


def _encode(kind: str, frame: np.ndarray, result: Result) -> bytes:
    if kind == "mask":
        return encode_image(result.mask, ".png")
    if kind == "probability":
        return encode_image(result.probability_levels(), ".png")
    overlay = draw_overlay(frame, result)
    height, width = overlay.shape[:2]
    scale = _LONGEST_JPEG_SIDE / max(height, width)
    if scale < 1:
        size = max(1, int(width * scale)), max(1, int(height * scale))
        overlay = cv2.resize(overlay, size, interpolation=cv2.INTER_AREA)
    return encode_image(overlay, ".jpg")
