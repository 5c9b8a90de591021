"""Lists what a user means by a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from magnet.errors import InputError
from magnet.io.decoders.formats import SIGNATURE_BYTES, format_of

# With some that are not read, so that those fail by name.
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".ppm", ".pgm", ".gif"}
    | {".dcm", ".jp2", ".avif", ".heic", ".heif", ".jxl", ".psd", ".cr3", ".raf", ".orf", ".rw2"}
)
OUTPUT_ENDINGS = {"mask": ".mask.png", "overlay": ".overlay.jpg", "probability": ".probability.png"}
# What Windows, macOS, network drives and DICOM discs add, and hide from their users.
_SYSTEM_NAMES = frozenset(
    {"thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"}
    | {"__macosx", "icon\r", "@eadir", "lost+found", "dicomdir", ".ds_store"}
)


def is_system_name(name: str) -> bool:
    return name.lower() in _SYSTEM_NAMES


def is_output(name: str) -> bool:
    return name.endswith(tuple(OUTPUT_ENDINGS.values()))


def is_image(path: Path) -> bool:
    """By its name or else its content, since DICOM files often have no suffix."""
    if path.suffix.lower() in SUFFIXES:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        try:
            format_of(file.read(SIGNATURE_BYTES))
        except InputError:
            return False
    return True


def list_images(folder: Path) -> list[Path]:
    """Raises `OSError` for a subfolder that cannot be searched."""
    paths = [Path(entry) for _, entry in walk(folder)]
    for path in filter(Path.is_dir, paths):
        os.listdir(path)
    return list(filter(is_image, paths))


def walk(
    folder: str | Path, prefix: str = "", above: frozenset[str] = frozenset()
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each file that is not hidden, in order, with its relative name. Links are followed.

    A subfolder that cannot be searched is yielded like a file, so that it does not vanish.
    """
    real = os.path.realpath(folder)
    if real in above:  # a link back to a parent
        return
    with os.scandir(folder) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or is_system_name(entry.name):
            continue
        try:
            if entry.is_dir():
                yield from walk(entry.path, f"{prefix}{entry.name}/", above | {real})
                continue
        except OSError:
            pass
        yield prefix + entry.name, entry
