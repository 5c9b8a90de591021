"""Work in a process of its own.

Only a process can be stopped in the middle of a compilation, and one CUDA error spoils every later
call in the process that had it.
"""

import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from magnet.errors import BackendError, MagnetError
from magnet.model.finding import PACKAGE

Value = TypeVar("Value")

_EXIT_SECONDS = 3  # for a process that has finished its work
_REASON_LENGTH = 600  # characters; a compiler's errors run to pages


def results_of(work: Callable[[], Iterator[Value]], seconds: float) -> Iterator[Value]:
    """What `work` yields, as it comes. Raises `BackendError` if it fails, dies or runs too long."""
    deadline = time.monotonic() + seconds
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(work, sender))
    with receiver:
        with sender:  # while this end is open here, the process's death would go unseen
            try:
                process.start()
            except Exception as error:  # pickle has no one class for what it cannot send
                raise BackendError(f"it cannot go to a new process: {error}") from error
        try:
            yield from _receive(receiver, deadline)
            process.join(_EXIT_SECONDS)
        except EOFError:
            process.join(_EXIT_SECONDS)
            raise BackendError(f"its process died with status {process.exitcode}") from None
        except TimeoutError:
            raise _stopped_after(seconds) from None
        finally:
            process.kill()
            process.join(_EXIT_SECONDS)


def run_magnet(arguments: Sequence[str], seconds: float) -> None:
    """Run a command of this very install. Raises `BackendError` if it fails or runs too long."""
    command = [sys.executable, "-m", "magnet", *arguments]
    try:
        done = subprocess.run(
            command, cwd=PACKAGE.parent, capture_output=True, errors="replace", timeout=seconds
        )
    except subprocess.TimeoutExpired:
        raise _stopped_after(seconds) from None
    if done.returncode:
        _, _, message = done.stderr.rpartition("Error: ")
        raise BackendError(_on_one_line(message)[-_REASON_LENGTH:] or f"status {done.returncode}")


def _receive(receiver: Connection, deadline: float) -> Iterator[Any]:
    while receiver.poll(max(deadline - time.monotonic(), 0)):
        message = receiver.recv()
        if message is None:
            return
        if isinstance(message, BackendError):
            raise message
        yield message
    raise TimeoutError


def _serve(work: Callable[[], Iterator[object]], sender: Connection) -> None:
    """Sends each result, then None or the error."""
    try:
        for result in work():
            sender.send(result)
    except Exception as error:  # each runtime has its own errors, and not all can be sent
        reason = (
            str(error) if isinstance(error, MagnetError) else f"{type(error).__name__}: {error}"
        )
        sender.send(BackendError(_on_one_line(reason)[:_REASON_LENGTH]))
    else:
        sender.send(None)


def _stopped_after(seconds: float) -> BackendError:
    return BackendError(f"stopped after {seconds:.0f} s, its share of the time limit")


def _on_one_line(text: str) -> str:
    return " ".join(text.split())
