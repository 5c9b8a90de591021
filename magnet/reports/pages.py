"""Tables for the terminal, and the self-contained page that a report is."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape
from itertools import compress

from magnet.io.records import Json, to_json

Table = list[list[str]]  # the first row is the header

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; margin: 2rem auto; max-width: 74rem; padding: 0 1rem }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px }
th, td { border-bottom: 1px solid #ccc; padding: .2rem 1rem .2rem 0; text-align: left }
summary { cursor: pointer; font-weight: bold; margin: 1rem 0 .5rem }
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


def folded(summary: str, content: str) -> str:
    """`content` is HTML, which stays hidden until the reader asks for it."""
    return f"<details><summary>{escape(summary)}</summary>{content}</details>"


def without_empty_columns(rows: Table) -> Table:
    filled = [any(cells) for _, *cells in zip(*rows, strict=True)]
    return [list(compress(row, filled)) for row in rows]


def picture(png: bytes, caption: str) -> str:
    source, text = f"data:image/png;base64,{b64encode(png).decode()}", escape(caption)
    return f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>'


def page(title: str, report: object, parts: Iterable[str]) -> bytes:
    """`parts` are HTML from this module or from `plots`, which escape all text.

    The page ends with the plain fields of the record `report`, and with its `machine`.
    """
    fields = to_json(report)
    settings = {key: value for key, value in fields.items() if isinstance(value, str | int | float)}
    closing = [
        heading("Settings"),
        facts_table(settings),
        heading("Machine"),
        facts_table(fields["machine"]),
    ]
    html = (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>'
        f"<h1>{escape(title)}</h1>{''.join([*parts, *closing])}</html>\n"
    )
    return html.encode(errors="replace")


def fact_rows(facts: Json) -> Table:
    return [[key, _in_words(value)] for key, value in facts.items()]


def _in_words(value: object) -> str:
    return ", ".join(value) if isinstance(value, list) else str(value)


def facts_table(facts: Json) -> str:
    return table([[], *fact_rows(facts)])
