"""A template's context on the queue. Only values that come back as they went in may travel."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime, timezone
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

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


Zone = tuple[str | None, str | None] | None
"""A time's zone, which its text lacks: the key, such as Europe/Prague, and the name then, such as CET."""


def pack_context(context: Mapping[str, Any]) -> tuple[bytes, list[Zone]]:
    """Also give the zone of each of its times in turn, if any has more than an offset."""
    zones: list[Zone] = []
    return msgpack.encode(_portable(context, "context", 0, zones)), zones if any(zones) else []


def unpack_context(data: bytes, zones: Iterable[Zone] = ()) -> dict[str, Any]:
    remaining = iter(zones)

    def read(code: int, text: memoryview) -> object:
        value = _from_text(code, text)
        return _in_zone(value, next(remaining, None)) if isinstance(value, datetime) else value

    return msgpack.decode(data, type=dict[str, Any], ext_hook=read)


def _zone_of(moment: datetime) -> Zone:
    offset, key = moment.utcoffset(), getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
    is_plain = offset is None or (key is None and moment.tzname() == timezone(offset).tzname(None))
    return None if is_plain else (key, moment.tzname())


def _in_zone(moment: datetime, zone: Zone) -> datetime:
    """The sender's offset holds, even if the worker's zone data is missing or of another year."""
    if zone is None or (offset := moment.utcoffset()) is None:
        return moment
    key, name = zone
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        for fold in (0, 1) if key else ():
            if (zoned := moment.replace(tzinfo=ZoneInfo(key or ""), fold=fold)).utcoffset() == offset:
                return zoned
    return moment.replace(tzinfo=timezone(offset, name)) if name else moment


def _portable(value: Any, path: str, depth: int, zones: list[Zone]) -> object:
    kind = type(value)
    if depth > _MAX_DEPTH:
        raise InvalidMessageError(f"context is nested more than {_MAX_DEPTH} deep")
    # A lazy translation travels as its text. Text that is marked as safe HTML would come back unmarked.
    if kind is str or (not isinstance(value, str) and is_text(value) and not hasattr(value, "__html__")):
        return checked_text(path, value)
    if value is None or kind in (bool, float) or (kind is int and abs(value) < 2**63):
        return value
    if kind is datetime:
        zones.append(_zone_of(value))
    if kind in _AS_TEXT:
        return msgpack.Ext(list(_AS_TEXT).index(kind), str(value).encode())
    if kind in (list, tuple):
        return [_portable(item, f"{path}[{index}]", depth + 1, zones) for index, item in enumerate(value)]
    if isinstance(value, Mapping):
        return {
            checked_text(f"a key of {path}", key): _portable(item, f"{path}[{key!r}]", depth + 1, zones)
            for key, item in value.items()
        }
    raise InvalidMessageError(
        f'{path} is a {kind.__name__}, which render="dispatch" cannot queue: use text, numbers, dates, lists and dicts'
    )


def _from_text(code: int, data: memoryview) -> object:
    if not 0 <= code < len(_AS_TEXT):
        raise UnreadableMailError("the stored mail is corrupt: its context has a value of an unknown type")
    return list(_AS_TEXT.values())[code](str(data, "utf-8"))
