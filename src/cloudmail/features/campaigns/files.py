"""The attachments that a campaign's mails share, each stored once for a run."""

import threading
from collections import OrderedDict
from hashlib import sha256

from cloudmail.errors import UnreadableMailError
from cloudmail.model.progress import LAST_TIME
from cloudmail.payload.frames import Packed
from cloudmail.stores.base import Contents

PREFIX = "file-"

_KEPT_BYTES = 64 * 2**20


def name_of(run: str, digest: str) -> str:
    """A run has names of its own, so that no housekeeping deletes a file which a later run has just stored again."""
    return f"{PREFIX}{run}-{digest}"


def digest_of(content: bytes) -> str:
    return sha256(content).hexdigest()[:32]


def store_file(contents: Contents, name: str, content: bytes) -> None:
    contents.put(name, Packed(len(content), content), LAST_TIME)


class FileCache:
    """Loads a file once for all threads, and keeps those that were used last."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self._files: OrderedDict[str, bytes] = OrderedDict()
        self._lock = threading.Lock()

    def load(self, name: str) -> bytes:
        with self._lock:
            if name not in self._files:
                found = self.contents.get(name, 0) if name.startswith(PREFIX) else None
                if found is None or not name.endswith(digest_of(found.payload)):
                    raise UnreadableMailError(f"the campaign's attachment {name[:80]} is missing or altered")
                while self._files and sum(map(len, self._files.values())) + found.size > _KEPT_BYTES:
                    self._files.popitem(last=False)
                self._files[name] = found.payload
            self._files.move_to_end(name)
            return self._files[name]
