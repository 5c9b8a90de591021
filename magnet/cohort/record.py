"""A line of `results.jsonl`. This is the one place that reads or writes one."""

import json
from dataclasses import dataclass
from typing import Literal

from magnet.io.records import Flattened, RecordError, from_json, optional, to_json
from magnet.runtime.result import Setup

LINE_START = b'{"input": "'


@dataclass(frozen=True, kw_only=True)
class Success:
    input: str  # as it was given
    status: Literal["ok", "flagged"]
    mask: str  # these three are relative to the output folder
    overlay: str | None = optional()
    probability: str | None = optional()
    reason: str | None
    flags: tuple[str, ...]
    fov_diameter: int
    outputs_sha256: dict[str, str]  # by kind of output
    kept: tuple[str, ...]  # other files that had its outputs' names
    name: str  # the stem of its outputs
    setup: Flattened[Setup]
    path: str  # absolute; an input is known by this
    input_sha256: str


@dataclass(frozen=True, kw_only=True)
class BareRecord:
    """What every release has written. A line that lacks a newer field is read as this.

    It still says which files are magnet's, but is never current, so its photograph is redone.
    """

    input: str
    status: str
    mask: str | None
    checksum: str
    name: str
    path: str
    input_sha256: str | None = optional()
    outputs_sha256: dict[str, str] | None = optional()
    last_success: "BareRecord | None" = optional()


@dataclass(frozen=True, kw_only=True)
class Failure:
    input: str
    status: Literal["failed"] = "failed"
    mask: None = None
    reason: str
    setup: Flattened[Setup]
    path: str
    name: str
    input_sha256: str | None = optional()  # if it could be read
    last_success: Success | BareRecord | None = optional()  # whose outputs are still there


Record = Success | Failure | BareRecord
Earlier = Success | BareRecord  # a record that files on disk may belong to


def encode_record(record: Record) -> bytes:
    return f"{json.dumps(to_json(record))}\n".encode()


def decode_bare(line: bytes) -> BareRecord:
    """Raises `ValueError` if no release wrote the line."""
    return from_json(BareRecord, json.loads(line))


def decode_record(line: bytes) -> Record:
    stored = json.loads(line)
    try:
        if stored["status"] == "failed":
            return from_json(Failure, stored)
        return from_json(Success, stored)
    except RecordError:
        return from_json(BareRecord, stored)


def owner_of_outputs(latest: Record | None) -> Earlier | None:
    if isinstance(latest, Failure):
        return latest.last_success
    if isinstance(latest, BareRecord):
        return latest.last_success or latest
    return latest
