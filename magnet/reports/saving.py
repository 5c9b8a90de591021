"""`report.json` and `report.html`, written so that no other report or user's file is lost."""

import json
from itertools import count
from os.path import lexists
from pathlib import Path
from typing import Any

from magnet.errors import UsageError
from magnet.files import SEAL, seal_holds, sealed, sha256, write_whole

JSON_FILE, PAGE_FILE = "report.json", "report.html"


def earlier_report(folder: Path) -> dict[str, Any] | None:
    """The report that `folder` holds. Raises if either name belongs to a user's own work."""
    present = [path for name in (JSON_FILE, PAGE_FILE) if lexists(path := folder / name)]
    if not present:
        return None
    report = _as_written(folder)
    if report is None or any(path.is_symlink() for path in present):
        names = " or ".join(path.name for path in present)
        raise UsageError(
            f"{folder}: {names} is not as magnet wrote it; move it, or choose another folder"
        )
    return report


def save_report(folder: Path, subject: str, report: dict[str, Any], page: bytes) -> Path | None:
    """Replace a report on the same `subject`. One on another is renamed, and its page returned."""
    earlier = earlier_report(folder)
    is_another = earlier is not None and earlier.get("subject") != subject
    moved = _move_aside(folder) if is_another else None
    record = sealed(report | {"subject": subject, "page_sha256": sha256(page)})
    (folder / PAGE_FILE).unlink(missing_ok=True)  # or a kill could leave it beside another's JSON
    write_whole(folder / JSON_FILE, f"{json.dumps(record, indent=1)}\n".encode())
    write_whole(folder / PAGE_FILE, page)
    return moved


def _as_written(folder: Path) -> dict[str, Any] | None:
    try:
        report = json.loads((folder / JSON_FILE).read_bytes())
        if "magnet" not in report["machine"]:
            return None
    except (OSError, ValueError, KeyError, TypeError):
        return None
    if SEAL not in report:  # with no checksum it has no subject either, so it is never replaced
        return report
    page = folder / PAGE_FILE
    page_is_intact = not page.exists() or sha256(page.read_bytes()) == report.get("page_sha256")
    return report if seal_holds(report) and page_is_intact else None


def _move_aside(folder: Path) -> Path:
    suffixes = (".json", ".html")
    stems = (f"report.{number}" for number in count(2))
    stem = next(s for s in stems if not any(lexists(folder / (s + end)) for end in suffixes))
    for suffix in suffixes:
        if (path := folder / f"report{suffix}").exists():
            path.rename(folder / (stem + suffix))
    return folder / f"{stem}.html"
