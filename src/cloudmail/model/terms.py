"""What mail is looked up and cancelled by. A term is a hash, so that an index or a rule holds no address."""

from collections.abc import Iterable, Mapping
from hashlib import sha256


def address_term(address: str) -> str:
    return _hash(f"to\0{address.lower()}")


def terms_of(recipients: Iterable[str], tags: Mapping[str, str]) -> list[str]:
    """Return the terms of the recipients, and then those of the tags."""
    return [*map(address_term, recipients), *(_hash(f"tag\0{key}\0{value}") for key, value in tags.items())]


def _hash(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:32]
