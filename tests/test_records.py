import gc
import json
import weakref
from dataclasses import dataclass
from typing import Literal

import pytest

from magnet.io.records import Flattened, RecordError, from_json, optional, to_json


@dataclass(frozen=True)
class Size:
    width: int
    scale: float


@dataclass(frozen=True, kw_only=True)
class Picture:
    kind: Literal["mask", "overlay"]
    size: Flattened[Size]
    minutes: int | float | None = 1
    corners: tuple[tuple[int, float], ...]
    by_name: dict[str, Size]
    note: str | None = optional()


PICTURE = Picture(
    kind="mask", size=Size(3, 0.5), minutes=1.5, corners=((1, 2.0),), by_name={"a": Size(1, 1.0)}
)


def test_a_record_comes_back_from_its_json():
    stored = json.loads(json.dumps(to_json(PICTURE)))
    assert list(stored) == ["kind", "width", "scale", "minutes", "corners", "by_name"]
    assert from_json(Picture, stored | {"from a later release": 1}) == PICTURE


@pytest.mark.parametrize("key", to_json(PICTURE))
def test_no_default_fills_a_missing_key(key):
    stored = to_json(PICTURE)
    del stored[key]
    with pytest.raises(RecordError, match=key):
        from_json(Picture, stored)


@pytest.mark.parametrize(
    "change",
    [{"kind": "other"}, {"width": True}, {"width": 3.5}, {"corners": [[1]]}, {"by_name": []}],
)
def test_a_value_of_another_type_is_refused(change):
    with pytest.raises(RecordError, match="expected"):
        from_json(Picture, to_json(PICTURE) | change)


def test_reading_keeps_none_of_its_callers_values_alive():
    """One of them may own a GPU's memory."""

    def caller():
        owned = Size(1, 1)
        from_json(Picture, to_json(PICTURE))
        return weakref.ref(owned)

    gc.disable()
    try:
        assert caller()() is None
    finally:
        gc.enable()
