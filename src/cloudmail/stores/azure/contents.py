"""Kept bodies and files, as the blobs `kept/ID`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from cloudmail.errors import UnreadableMailError
from cloudmail.payload.frames import Packed
from cloudmail.stores.azure.blobs import Blobs

_KEPT = "kept/"
_PAGE = 1000


class AzureContents:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs

    def put(self, name: str, content: Packed, expires_at: float) -> None:
        metadata = {"size": str(content.size), "expires_at": str(int(expires_at * 1000))}
        self._blobs.write(_KEPT + name, content.payload, metadata)

    def get(self, name: str, now: float) -> Packed | None:
        blob = self._blobs.properties(_KEPT + name)
        if blob is not None and _number(blob.metadata, "expires_at") > now * 1000:
            with suppress(UnreadableMailError):  # It was deleted meanwhile.
                return Packed(_number(blob.metadata, "size"), self._blobs.read(_KEPT + name, blob.size))
        return None

    def expiry_of(self, name: str) -> float | None:
        blob = self._blobs.properties(_KEPT + name)
        return None if blob is None else _number(blob.metadata, "expires_at") / 1000

    def delete(self, name: str) -> None:
        self._blobs.delete(_KEPT + name)

    def ids(self, prefix: str = "") -> Iterator[str]:
        return (blob.name.removeprefix(_KEPT) for page in self._blobs.pages(_KEPT + prefix, _PAGE) for blob in page)

    def delete_expired(self, now: float) -> Iterator[int]:
        for page in self._blobs.pages(_KEPT, _PAGE):
            expired = (blob for blob in page if _number(blob.metadata, "expires_at") <= now * 1000)
            yield sum(self._blobs.delete(blob.name, etag=blob.etag) for blob in expired)


def _number(metadata: Mapping[str, str] | None, key: str) -> int:
    text = (metadata or {}).get(key, "")
    return int(text) if text.isdecimal() else 0
