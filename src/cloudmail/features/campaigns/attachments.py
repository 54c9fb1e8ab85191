"""The linked files of one run of a campaign, each of which is stored once."""

import secrets
from collections import Counter
from dataclasses import dataclass, field

from cloudmail.features.campaigns.files import digest_of
from cloudmail.features.files import cleanup, storage
from cloudmail.features.files.linking import Linked, Linker
from cloudmail.mail.link import Link
from cloudmail.mail.message import MailMessage
from cloudmail.model.campaign import id_prefix
from cloudmail.payload.frames import StoredMail
from cloudmail.stores.base import Store


@dataclass
class SharedLinks:
    """A file is its first mail's alone, and goes with that mail, until a second has it too."""

    store: Store
    campaign: str
    linker: Linker
    _last_digests: dict[bytes, str] = field(default_factory=dict)
    """Of the last mail's files, which the next as a rule has too."""
    _names: dict[str, str] = field(default_factory=dict)
    """By digest."""
    _unstored: set[str] = field(default_factory=set)
    _uses: Counter[str] = field(default_factory=Counter)
    _claims: set[str] = field(default_factory=set)

    def link(self, message: MailMessage, mail_id: str) -> Linked:
        known, self._last_digests = self._last_digests, {}

        def name_of(content: bytes) -> str:
            self._last_digests[content] = digest = known.get(content) or digest_of(content)
            if digest not in self._names:
                self._names[digest] = self._find_or_name(digest, len(content))
            return self._names[digest]

        return self.linker.link(message, mail_id, name_of)

    def store_files(self, linked: Linked, mail: StoredMail) -> None:
        for link, content in linked.files.items():
            self._uses[link.file] += 1
            if (uses := self._uses[link.file]) <= 2:
                claim = storage.claim_of(link, mail, self.campaign if uses == 2 else None)
                self._claims.update(claim)
                chunks = storage.chunks_of(link, content) if link.file in self._unstored else {}
                for name, data in (claim | chunks).items():
                    storage.write(self.store.contents, name, data)
                self._unstored.discard(link.file)

    def abandon(self) -> None:
        """Delete the files of the mails that a failed run has not queued."""
        if self._claims:
            cleanup.try_to_clean_up(self.store, dropped=self._claims)

    def _find_or_name(self, digest: str, size: int) -> str:
        """Reuse an earlier run's file if it is whole. Never write to its name, which housekeeping may be deleting."""
        prefix = id_prefix(self.store.queue, self.campaign) + digest[:24]
        for name in storage.claim_names(self.store.contents, prefix):
            if storage.is_whole(self.store.contents, Link(name, size, "", 0)):
                return name
        self._unstored.add(name := prefix + secrets.token_hex(4))
        return name
