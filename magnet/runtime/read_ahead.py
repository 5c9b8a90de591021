"""Keeps a few photographs in flight, so that decoding and encoding hide behind the network."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_IN_FLIGHT = 3  # one each to read, to infer and to write


def map_ahead(
    work: Callable[[Item], Outcome], items: Iterable[Item]
) -> Generator[Outcome, None, None]:
    """Like `map`, in order, with bounded memory. If `items` raises, it does so in its turn."""
    pending: deque[Future[Outcome]] = deque()
    source = iter(items)
    failure = None
    with ThreadPoolExecutor(_IN_FLIGHT) as pool:
        while True:
            try:
                pending.append(pool.submit(work, next(source)))
            except StopIteration:
                break
            except Exception as error:
                failure = error
                break
            if len(pending) == _IN_FLIGHT:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    if failure:
        raise failure
