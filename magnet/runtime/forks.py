"""What does not survive a fork: OpenMP's threads, and CUDA."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from magnet.errors import BackendError

Value = TypeVar("Value")

_IMPORTING_PROCESS = os.getpid()
_cuda_process: int | None = None


def call_with_openmp(work: Callable[[], Value]) -> Value:
    """A thread that used OpenMP before a fork waits for ever for its helpers after it.

    A new thread gets new helpers. A second team of them is slower, so only a fork gets one.
    """
    is_a_worker = multiprocessing.parent_process() is not None
    is_forked_worker = is_a_worker and multiprocessing.get_start_method(allow_none=True) == "fork"
    if is_forked_worker or os.getpid() != _IMPORTING_PROCESS:
        return _new_thread(os.getpid()).submit(work).result()
    return work()


@cache
def _new_thread(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1)


def note_cuda_started() -> None:
    global _cuda_process
    _cuda_process = os.getpid()


def check_cuda_can_start() -> None:
    if _cuda_process not in (None, os.getpid()):
        raise BackendError(
            "CUDA cannot start in a process forked from one that has used it; start workers with "
            'multiprocessing.get_context("spawn")'
        )
