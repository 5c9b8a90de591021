"""Dataclasses to JSON values and back. A record's fields are its keys, in their order."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

Record = TypeVar("Record")
Json = dict[str, Any]
_Reader = Callable[[Any], Any]

_FLAT = object()
Flattened = Annotated[Record, _FLAT]  # a field that is a record, whose keys stand among its owner's


class RecordError(ValueError):
    """A JSON value lacks a field, or has one of the wrong type."""


def optional(default: Any = None) -> Any:
    """A field whose key is left out while it has its default."""
    return dataclasses.field(default=default, metadata={"optional": True})


def to_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return _record_to_json(value)
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return value


def from_json(kind: type[Record], value: Any) -> Record:
    """No default fills a missing key, unless its field is `optional`. Unknown keys are ignored."""
    return _reader_of(kind)(value)  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class _Field:
    name: str
    kind: Any
    default: Any
    is_optional: bool
    is_flattened: bool


@cache
def _fields_of(record: type) -> list[_Field]:
    kinds = get_type_hints(record)
    annotated = get_type_hints(record, include_extras=True)
    return [
        _Field(
            field.name,
            kinds[field.name],
            field.default,
            is_optional="optional" in field.metadata,
            is_flattened=_FLAT in get_args(annotated[field.name]),
        )
        for field in dataclasses.fields(record)
    ]


def _record_to_json(record: Any) -> Json:
    written: Json = {}
    for field in _fields_of(record.__class__):
        value = getattr(record, field.name)
        if field.is_flattened:
            written.update(to_json(value))
        elif not field.is_optional or value != field.default:
            written[field.name] = to_json(value)
    return written


@cache  # a journal may have 100,000 lines of one type
def _reader_of(kind: Any) -> _Reader:
    origin = get_origin(kind)
    arguments = get_args(kind)
    if dataclasses.is_dataclass(kind):
        return lambda value: _read_record(kind, value)
    if origin in (Union, UnionType):
        return lambda value: _read_first_that_fits(arguments, value)
    if origin is Literal:
        return lambda value: _expect(value in arguments, kind, value)
    if origin is dict:
        return lambda value: _read_mapping(arguments[1], value)
    if origin in (list, tuple):
        return lambda value: origin(_read_items(arguments, value))
    if kind is float:
        return lambda value: float(_expect(type(value) in (int, float), kind, value))
    if kind in (bool, int, str, NoneType):
        return lambda value: _expect(type(value) is kind, kind, value)
    raise TypeError(f"JSON cannot hold {kind}")


def _expect(fits: bool, kind: Any, value: Any) -> Any:
    if not fits:
        raise RecordError(f"expected {getattr(kind, '__name__', kind)}, got {value!r:.40}")
    return value


def _read_record(kind: Any, value: Any) -> Any:
    if isinstance(value, kind):  # its own reader has been at work already
        return value
    _expect(isinstance(value, dict), kind, value)
    values = {}
    for field in _fields_of(kind):
        read = _reader_of(field.kind)
        if field.is_flattened:
            values[field.name] = read(value)
        elif field.name in value:
            values[field.name] = read(value[field.name])
        elif not field.is_optional:
            raise RecordError(f"{kind.__name__} lacks {field.name!r}")
    return kind(**values)


def _read_first_that_fits(kinds: tuple[Any, ...], value: Any) -> Any:
    if value is None and NoneType in kinds:
        return None
    faults = []
    for kind in kinds:
        try:
            return _reader_of(kind)(value)
        except RecordError as fault:
            # Its words only: the error itself would keep every caller's frame alive.
            faults.append(str(fault))
    raise RecordError(faults[0])


def _read_mapping(kind: Any, value: Any) -> dict[str, Any]:
    _expect(isinstance(value, dict), dict, value)
    return {key: _reader_of(kind)(item) for key, item in value.items()}


def _read_items(kinds: tuple[Any, ...], value: Any) -> list[Any]:
    """`kinds` are the arguments of `list[A]`, `tuple[A, ...]` or `tuple[A, B]`."""
    _expect(isinstance(value, list), list, value)
    if len(kinds) == 1 or kinds[-1] is Ellipsis:
        kinds = kinds[:1] * len(value)
    _expect(len(value) == len(kinds), f"{len(kinds)} items", value)
    return [_reader_of(kind)(item) for kind, item in zip(kinds, value, strict=True)]
