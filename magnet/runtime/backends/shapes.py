"""Backends are fastest when specialised for one shape, and each such copy holds memory."""

from collections.abc import Callable
from typing import Generic, TypeVar

Shape = tuple[int, ...]
Item = TypeVar("Item")


class ShapeCache(Generic[Item]):
    """What `make` built for the most recently used shapes."""

    def __init__(
        self,
        make: Callable[[Shape], Item],
        release: Callable[[Item], None] = lambda item: None,
        kept: int = 4,
    ) -> None:
        self._make, self._release, self._kept = make, release, kept
        self._items: dict[Shape, Item] = {}

    def get(self, shape: Shape) -> Item:
        if shape not in self._items and len(self._items) == self._kept:
            self._release(self._items.pop(next(iter(self._items))))
        self._items[shape] = self._items.pop(shape) if shape in self._items else self._make(shape)
        return self._items[shape]

    def clear(self) -> None:
        while self._items:
            self._release(self._items.popitem()[1])
