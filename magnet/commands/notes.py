"""What commands tell the user in passing."""

import sys
from collections import defaultdict
from pathlib import Path

from tqdm import tqdm

from magnet.io.datasets import Dataset, find_dataset


def note(text: str) -> None:
    tqdm.write(f"note: {text}", sys.stderr)


def note_unused(dataset: Dataset) -> None:
    """Say which pictures in a labelled set have no part in it."""
    by_folder = defaultdict(list)
    for path in dataset.unused:
        by_folder[path.parent].append(path.name)
    for folder, names in by_folder.items():
        which = names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"
        note(f"not used, as no part of a photograph and label pair: {which} in {folder}")


def note_unused_in(*folders: Path | None) -> None:
    """The same, for those of the folders that are labelled sets."""
    for folder in folders:
        if folder and (dataset := find_dataset(folder)):
            note_unused(dataset)


def note_moved_report(moved: Path | None) -> None:
    if moved:
        note(f"the report that was there is kept as {moved}")
