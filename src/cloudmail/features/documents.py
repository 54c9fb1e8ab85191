"""Typed values in the store's documents. One that was edited beyond reading counts as missing."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

import msgspec

from cloudmail.errors import StoreError
from cloudmail.stores.base import Document, Documents

T = TypeVar("T")

_TRIES = 50


def read(documents: Documents, key: str, kind: type[T]) -> T | None:
    return _decode(documents.get(key), kind)


def read_all(documents: Documents, prefix: str, kind: type[T]) -> Iterator[tuple[str, T]]:
    for key, document in sorted(documents.starting_with(prefix).items()):
        if (value := _decode(document, kind)) is not None:
            yield key, value


def update(documents: Documents, key: str, kind: type[T], change: Callable[[T | None], T]) -> T:
    """Apply `change` to what is stored, and again after a conflict, which may be with our own write's lost answer."""
    for _ in range(_TRIES):
        document = documents.get(key)
        stored = _decode(document, kind)
        wanted = change(stored)
        if wanted == stored or documents.put(key, msgspec.json.encode(wanted).decode(), document):
            return wanted
    raise StoreError(f"the store's document {key} keeps changing")


def write(documents: Documents, key: str, value: object) -> None:
    update(documents, key, type(value), lambda _: value)


def delete(documents: Documents, key: str) -> None:
    if document := documents.get(key):
        documents.delete(key, document)


def _decode(document: Document | None, kind: type[T]) -> T | None:
    if document is not None:
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(document.text, type=kind)
    return None
