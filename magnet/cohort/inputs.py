"""Finds a run's inputs, and what each one's outputs are named after."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from magnet.cohort.journal import RESULTS_FILE
from magnet.errors import InputError
from magnet.io.listing import OUTPUT_ENDINGS, walk

_OUTPUTS = (*OUTPUT_ENDINGS.values(), RESULTS_FILE)


@dataclass(frozen=True, slots=True)
class InputFile:
    given: str  # its path as the user would write it
    path: str  # absolute
    name: str  # the relative path that its outputs are named after


@dataclass(frozen=True)
class Inputs:
    files: list[InputFile]  # each once
    at_risk: frozenset[str]  # real paths of the inputs that an output could land on


def find_inputs(paths: Sequence[Path]) -> Inputs:
    """Every file in a folder counts, whatever its extension, but for hidden ones and outputs."""
    by_path: dict[str, InputFile] = {}
    at_risk = set()
    for path in paths:
        if not path.is_dir():
            file = InputFile(str(path), os.path.abspath(path), path.name)
            by_path.setdefault(file.path, file)
            at_risk.add(os.path.realpath(path))
            continue
        prefix = f"{path.resolve().name}/" if len(paths) > 1 else ""
        for file, is_link in _files_in(path, prefix):
            by_path.setdefault(file.path, file)
            if is_link:
                at_risk.add(os.path.realpath(file.path))
    return Inputs(list(by_path.values()), frozenset(at_risk))


def _files_in(folder: Path, prefix: str) -> Iterator[tuple[InputFile, bool]]:
    """Each file, and whether it is a link."""
    entries = [(name, entry) for name, entry in walk(folder) if not name.endswith(_OUTPUTS)]
    if not entries:
        raise InputError(f"{folder} holds no photographs")
    root = os.path.abspath(folder)
    for name, entry in entries:
        path = os.path.join(root, name.replace("/", os.sep))
        yield InputFile(entry.path, path, (prefix + name).lstrip("/")), entry.is_symlink()
