"""A template's context on the queue. Only values that come back as they went in may travel."""

from collections.abc import Callable, Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from msgspec import msgpack

from cloudmail.errors import InvalidMessageError, UnreadableMailError
from cloudmail.mail.limits import checked_text, is_text

# A type's place here is its msgpack extension code, which is part of the stored format.
_AS_TEXT: dict[type, Callable[[str], object]] = {
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    Decimal: Decimal,
    UUID: UUID,
}
_MAX_DEPTH = 32


def pack_context(context: Mapping[str, Any]) -> bytes:
    return msgpack.encode(_portable(context, "context", 0))


def unpack_context(data: bytes) -> dict[str, Any]:
    return msgpack.decode(data, type=dict[str, Any], ext_hook=_from_text)


def _portable(value: Any, path: str, depth: int) -> object:
    kind = type(value)
    if depth > _MAX_DEPTH:
        raise InvalidMessageError(f"context is nested more than {_MAX_DEPTH} deep")
    # A lazy translation travels as its text. Text that is marked as safe HTML would come back unmarked.
    if kind is str or (not isinstance(value, str) and is_text(value) and not hasattr(value, "__html__")):
        return checked_text(path, value)
    if value is None or kind in (bool, float) or (kind is int and abs(value) < 2**63):
        return value
    if kind in _AS_TEXT:
        return msgpack.Ext(list(_AS_TEXT).index(kind), str(value).encode())
    if kind in (list, tuple):
        return [_portable(item, f"{path}[{index}]", depth + 1) for index, item in enumerate(value)]
    if isinstance(value, Mapping):
        return {
            checked_text(f"a key of {path}", key): _portable(item, f"{path}[{key!r}]", depth + 1)
            for key, item in value.items()
        }
    raise InvalidMessageError(
        f'{path} is a {kind.__name__}, which render="dispatch" cannot queue: use text, numbers, dates, lists and dicts'
    )


def _from_text(code: int, data: memoryview) -> object:
    if not 0 <= code < len(_AS_TEXT):
        raise UnreadableMailError("the stored mail is corrupt: its context has a value of an unknown type")
    return list(_AS_TEXT.values())[code](str(data, "utf-8"))
