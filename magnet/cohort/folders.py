"""Segments files and folders into an output folder, and redoes only what is outdated."""

import errno
from collections.abc import Generator
from dataclasses import dataclass, replace
from pathlib import Path

from magnet.cohort.inputs import InputFile, Inputs
from magnet.cohort.journal import Journal, open_journal
from magnet.cohort.outputs import OutputFolder
from magnet.cohort.pictures import encode_output
from magnet.cohort.record import Earlier, Failure, Success, owner_of_outputs
from magnet.errors import InputError, MagnetError, is_out_of_memory
from magnet.files import sha256, write_whole
from magnet.io.images import decode_image, naming, read_file
from magnet.io.listing import OUTPUT_ENDINGS
from magnet.runtime.read_ahead import map_ahead
from magnet.runtime.segmenter import Segmenter


@dataclass(frozen=True)
class Handled:
    record: Success | Failure
    was_done: bool = False  # by an earlier run


def segment_files(
    segmenter: Segmenter, inputs: Inputs, folder: Path, *, overlay: bool, probability: bool
) -> Generator[Handled, None, None]:
    """An input that fails does not stop the rest. A full disk does."""
    kinds = {"mask"}
    if overlay:
        kinds.add("overlay")
    if probability:
        kinds.add("probability")
    with open_journal(folder) as journal:
        worker = _Worker(segmenter, OutputFolder(folder, inputs.at_risk), kinds, journal)
        # Names are given here, in order, and not by whichever thread comes first.
        jobs = (_Job(file, journal.name_for(file.path, file.name)) for file in inputs.files)
        yield from map_ahead(worker.handle, jobs)


@dataclass
class _Job:
    file: InputFile
    name: str  # the stem of its outputs, which has a number if the file's own name was taken
    earlier: Earlier | None = None
    checksum: str | None = None  # of the file, once it has been read


class _Worker:
    def __init__(
        self, segmenter: Segmenter, outputs: OutputFolder, kinds: set[str], journal: Journal
    ) -> None:
        self._segmenter = segmenter
        self._setup = segmenter.describe()
        self._outputs = outputs
        self._kinds = kinds
        self._journal = journal

    def handle(self, job: _Job) -> Handled:
        latest = self._journal.latest(job.file.path)
        job.earlier = owner_of_outputs(latest)
        try:
            handled = self._reuse_or_segment(job)
        except Exception as error:
            handled = Handled(self._fail(job, error))
        if handled.record != latest:
            # Here, so that work in flight at Ctrl-C is recorded too.
            self._journal.add(handled.record)
        return handled

    def _reuse_or_segment(self, job: _Job) -> Handled:
        with naming(job.file.given):
            data = read_file(job.file.given)
        job.checksum = sha256(data)
        intact = self._outputs.intact(job.earlier)
        current = self._current_success(job)
        if current and self._kinds <= intact.keys():
            return Handled(replace(current, input=job.file.given), was_done=True)
        # Outputs that only an earlier run asked for stay for as long as they are right.
        kinds = self._kinds | intact.keys() if current else self._kinds
        return Handled(self._segment(job, data, kinds, intact))

    def _current_success(self, job: _Job) -> Success | None:
        """The earlier record, if it is of these very bytes and settings."""
        earlier = job.earlier
        if not isinstance(earlier, Success):
            return None
        is_same_job = earlier.name == job.name and earlier.input_sha256 == job.checksum
        return earlier if is_same_job and earlier.setup == self._setup else None

    def _segment(self, job: _Job, data: bytes, kinds: set[str], own: dict[str, str]) -> Success:
        """`own` has the files of an earlier run, which these replace."""
        with naming(job.file.given):
            frame = decode_image(data)
        result = self._segmenter.segment(frame)
        with naming(job.file.given):
            in_order = [kind for kind in OUTPUT_ENDINGS if kind in kinds]
            encoded = {kind: encode_output(kind, frame, result) for kind in in_order}
        digests = {kind: sha256(content) for kind, content in encoded.items()}
        name, kept = self._free_name(job, digests, own)
        files = {kind: name + OUTPUT_ENDINGS[kind] for kind in encoded}
        for kind, file in files.items():
            write_whole(self._outputs.path / file, encoded[kind], self._journal.staging)
        for file in set(own.values()) - set(files.values()):
            self._outputs.delete(file)
        assert job.checksum
        return Success(
            input=job.file.given,
            status="flagged" if result.flags else "ok",
            mask=files["mask"],
            overlay=files.get("overlay"),
            probability=files.get("probability"),
            reason=result.reason,
            flags=result.flags,
            fov_diameter=round(result.fov_diameter),
            outputs_sha256=digests,
            kept=tuple(kept),
            name=name,
            setup=self._setup,
            path=job.file.path,
            input_sha256=job.checksum,
        )

    def _free_name(
        self, job: _Job, digests: dict[str, str], own: dict[str, str]
    ) -> tuple[str, list[str]]:
        """A stem whose files destroy nothing, and the files that stood in the way of others."""
        name = job.name
        kept: list[str] = []
        while True:
            planned = {name + OUTPUT_ENDINGS[kind]: digest for kind, digest in digests.items()}
            obstacles = self._outputs.in_the_way(planned, own)
            if not obstacles:
                return name, kept
            kept += obstacles
            name = self._journal.rename(job.file.path, job.file.name)

    def _fail(self, job: _Job, error: Exception) -> Failure:
        """The earlier outputs stay, unless they are of another picture."""
        reason = self._reason(job, error)
        last_success = job.earlier if job.earlier and job.earlier.outputs_sha256 else None
        if last_success and _is_another_file(job, last_success, error):
            for file in self._outputs.intact(last_success).values():
                self._outputs.delete(file)
            last_success = None
        return Failure(
            input=job.file.given,
            reason=reason,
            setup=self._setup,
            path=job.file.path,
            name=job.name,
            input_sha256=job.checksum,
            last_success=last_success,
        )

    def _reason(self, job: _Job, error: Exception) -> str:
        """Why one photograph failed. An error that would fail them all is raised."""
        given = job.file.given
        if is_out_of_memory(error):
            return f"{given}: not enough memory; free some, and run the same command to go on"
        if isinstance(error, InputError) and self._current_success(job):
            # Some decoders blame the file, which worked before.
            return f"{given}: unchanged, so probably not enough memory ({error.__cause__})"
        if isinstance(error, InputError):
            return str(error)
        if isinstance(error, MagnetError):
            raise error
        if not isinstance(error, OSError):
            return f"{given}: {type(error).__name__}: {error}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            advice = "make room, and run the same command to go on"
            raise MagnetError(f"{self._outputs.path}: {error.strerror}; {advice}") from error
        return f"{given}: cannot write its outputs: {error.strerror}"


def _is_another_file(job: _Job, earlier: Earlier, error: Exception) -> bool:
    """Whether an input that failed was seen to differ from the one that has outputs."""
    if job.checksum:
        return job.checksum != earlier.input_sha256
    return isinstance(error.__cause__, InputError)  # it opened, and is no picture at all
