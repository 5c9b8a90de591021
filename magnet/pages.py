"""Tables for the terminal, and the self-contained page that a report is."""

import json
from base64 import b64encode
from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import Any

from magnet.files import write_whole

Table = list[list[str]]  # the first row is the header

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; margin: 2rem auto; max-width: 74rem; padding: 0 1rem }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px }
th, td { border-bottom: 1px solid #ccc; padding: .2rem 1rem .2rem 0; text-align: left }
td:first-child { white-space: nowrap }
figure { display: inline-block; margin: 0 .5rem .8rem 0; vertical-align: top }
img, svg { max-width: 100%; height: auto }
"""


def figure(value: float | None, form: str = ".4f") -> str:
    return "" if value is None else format(value, form)


def as_text(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def heading(text: str) -> str:
    return f"<h2>{escape(text)}</h2>"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def table(rows: Table) -> str:
    lines = []
    for index, row in enumerate(rows):
        tag = "td" if index else "th"
        lines.append("<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>\n")
    return f"<div><table>{''.join(lines)}</table></div>"


def picture(png: bytes, caption: str) -> str:
    source, text = f"data:image/png;base64,{b64encode(png).decode()}", escape(caption)
    return f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>'


def write_report(folder: Path, title: str, report: dict[str, Any], parts: Iterable[str]) -> None:
    """`parts` are HTML from this module or from `plots`, which escape all text."""
    settings = {key: v for key, v in report.items() if isinstance(v, str | int | float)}
    closing = [heading("Settings"), _facts(settings), heading("Machine"), _facts(report["machine"])]
    page = (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>'
        f"<h1>{escape(title)}</h1>{''.join([*parts, *closing])}</html>\n"
    )
    write_whole(folder / "report.json", f"{json.dumps(report, indent=1)}\n".encode())
    write_whole(folder / "report.html", page.encode(errors="replace"))


def fact_rows(facts: dict[str, Any]) -> Table:
    return [[key, ", ".join(v) if isinstance(v, list) else str(v)] for key, v in facts.items()]


def _facts(facts: dict[str, Any]) -> str:
    return table([[], *fact_rows(facts)])
