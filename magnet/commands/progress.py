"""Progress bars, which a log file gets only now and then."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

_TERMINAL_SECONDS = 0.1
_LOG_SECONDS = 30


def bar(items: Iterable[Any] | None = None, **settings: Any) -> "tqdm[Any]":
    interval = _TERMINAL_SECONDS if sys.stderr.isatty() else _LOG_SECONDS
    return tqdm(items, mininterval=interval, **settings)


class _Display:
    _bar: "tqdm[Any]"

    def __exit__(self, *details: object) -> None:
        self._bar.close()


class ShareBar(_Display):
    """A bar from 0 to 1."""

    def __init__(self, title: str = "", disable: bool = False) -> None:
        form = "{desc}{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        self._bar = bar(total=1.0, bar_format=form, desc=title, disable=disable)

    def __enter__(self) -> "ShareBar":
        return self

    def show(self, done: float, remark: str = "") -> None:
        self._bar.set_postfix_str(remark, refresh=False)
        self._bar.update(min(done, 1) - self._bar.n)


class StageLine(_Display):
    """One line that says what is being done, and goes when that is over."""

    def __init__(self) -> None:
        self._bar = bar(bar_format="{elapsed} {desc}", leave=False)

    def __enter__(self) -> "StageLine":
        return self

    def show(self, stage: str) -> None:
        self._bar.set_description_str(stage, refresh=False)
        self._bar.update()
