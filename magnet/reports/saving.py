"""`report.json` and `report.html`, written so that no other report or user's file is lost."""

import json
from dataclasses import dataclass
from itertools import count
from os.path import lexists
from pathlib import Path

from magnet.errors import UsageError
from magnet.files import SEAL, seal_holds, sealed, sha256, write_whole
from magnet.io.records import from_json, optional, to_json

JSON_FILE = "report.json"
PAGE_FILE = "report.html"


@dataclass(frozen=True)
class _Label:
    """What a saved report has besides its record. One without a subject is never replaced."""

    subject: str | None = optional()
    page_sha256: str | None = optional()


def check_room_for_report(folder: Path) -> None:
    """Raises if either name belongs to a user's own work. Call it before the work."""
    _earlier_label(folder)


def save_report(folder: Path, subject: str, report: object, page: bytes) -> Path | None:
    """Replace a report on the same `subject`. One on another is renamed, and its page returned."""
    earlier = _earlier_label(folder)
    moved = _move_aside(folder) if earlier and earlier.subject != subject else None
    stored = sealed(to_json(report) | to_json(_Label(subject, sha256(page))))
    (folder / PAGE_FILE).unlink(missing_ok=True)  # or a kill could leave it beside another's JSON
    write_whole(folder / JSON_FILE, f"{json.dumps(stored, indent=1)}\n".encode())
    write_whole(folder / PAGE_FILE, page)
    return moved


def _earlier_label(folder: Path) -> _Label | None:
    present = [folder / name for name in (JSON_FILE, PAGE_FILE) if lexists(folder / name)]
    if not present:
        return None
    label = _label_if_unedited(folder)
    if label is None or any(path.is_symlink() for path in present):
        names = " or ".join(path.name for path in present)
        raise UsageError(
            f"{folder}: {names} is not as magnet wrote it; move it, or choose another folder"
        )
    return label


def _label_if_unedited(folder: Path) -> _Label | None:
    try:
        stored = json.loads((folder / JSON_FILE).read_bytes())
        if "magnet" not in stored["machine"]:
            return None
        label = from_json(_Label, stored)
    except (OSError, ValueError, KeyError, TypeError):
        return None
    if SEAL not in stored:
        return label
    page = folder / PAGE_FILE
    page_is_intact = not page.exists() or sha256(page.read_bytes()) == label.page_sha256
    return label if seal_holds(stored) and page_is_intact else None


def _move_aside(folder: Path) -> Path:
    """Returns the page's new place."""
    for number in count(2):
        new_json = folder / f"report.{number}.json"
        new_page = new_json.with_suffix(".html")
        if not lexists(new_json) and not lexists(new_page):
            break
    (folder / JSON_FILE).rename(new_json)
    if (folder / PAGE_FILE).exists():
        (folder / PAGE_FILE).rename(new_page)
    return new_page
