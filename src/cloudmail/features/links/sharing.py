"""The linked files of one run of a campaign, each of which is stored once."""

from dataclasses import dataclass, field

from cloudmail.features.campaigns.files import digest_of, store_file
from cloudmail.features.links import files
from cloudmail.features.links.linking import Linked, Linker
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
    _names: dict[bytes, str] = field(default_factory=dict)
    """Of the last mail's files, which the next as a rule has too."""
    _uses: dict[str, int] = field(default_factory=dict)

    def link(self, message: MailMessage, mail_id: str) -> Linked:
        known, self._names = self._names, {}

        def name_of(content: bytes) -> str:
            self._names[content] = known.get(content) or id_prefix(self.store.queue, self.campaign) + digest_of(content)
            return self._names[content]

        return self.linker.link(message, mail_id, name_of)

    def store_files(self, linked: Linked, mail: StoredMail) -> None:
        for link, content in linked.files.items():
            self._uses[link.file] = uses = self._uses.get(link.file, 0) + 1
            contents: dict[str, bytes | memoryview] = {}
            if uses == 1:
                contents |= files.claim_of(link, mail) | files.chunks_of(link, content)
            elif uses == 2:
                contents |= files.claim_of(link, mail, self.campaign)
            for name, data in contents.items():
                store_file(self.store.contents, name, bytes(data))
