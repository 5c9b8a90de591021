"""The runtime's options and their limits, shared by the Python API and the command line."""

import os
import re
from collections.abc import Sequence
from numbers import Integral, Real

from magnet.errors import UsageError
from magnet.runtime.backends import table

BACKENDS = ("auto", *table.names())
PRECISIONS = ("auto", *table.precisions())
MODES = ("dense", "patch")
MAX_BATCH = 4096  # patches
MAX_THREADS = 1024
_CPU_BATCH_PIXELS = 32 * 48**2
_GPU_BATCH_PIXELS = 512 * 48**2


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UsageError(f"{name} is {value!r}; expected one of {', '.join(choices)}")


def check_device(device: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(device)):
        raise UsageError(f"device is {device!r}; expected auto, cpu, cuda or cuda:N")


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 < float(threshold) < 1):
        raise UsageError(f"threshold is {threshold!r}; expected a probability above 0 and below 1")


def check_whole_number(name: str, value: int | None, low: int, high: int) -> None:
    if value is not None and not (isinstance(value, Integral) and low <= value <= high):
        raise UsageError(f"{name} is {value!r}; expected a whole number from {low} to {high}")


def best_batch(device: str, patch: int) -> int:
    pixels = _CPU_BATCH_PIXELS if device == "cpu" else _GPU_BATCH_PIXELS
    return max(1, pixels // patch**2)


def usable_cores() -> int:
    """The cores that this process may run on, which in a container is not all of them."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
