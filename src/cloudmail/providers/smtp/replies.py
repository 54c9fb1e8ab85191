"""An SMTP server's reply, taken apart."""

import re
from dataclasses import dataclass

_STATUS = re.compile(r"[245]\.\d{1,3}\.\d{1,3}\b")
_QUEUE_ID = re.compile(r"(?:queued as |\bid=)([^\s,;]+)", re.IGNORECASE)
_PLEASANTRIES = re.compile(r"(?:[\s.:,]|ok\b|queued\b|message\b|accepted\b|for delivery\b)*+", re.IGNORECASE)
_TOO_MANY = re.compile(r"too many recipients", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Reply:
    """`text` is already scrubbed of secrets."""

    code: int
    text: str

    def __str__(self) -> str:
        return f"{self.code} {self.text}".strip()

    @property
    def is_success(self) -> bool:
        return 200 <= self.code < 300

    @property
    def status(self) -> str:
        """The enhanced status code, such as 5.1.1, where the server gives one."""
        return found[0] if (found := _STATUS.match(self.text)) else ""

    @property
    def may_mean_too_many_recipients(self) -> bool:
        """452 and 552 are also the codes for a full mailbox, which an enhanced status tells apart."""
        return (self.code in (452, 552) and self.status[1:] in ("", ".5.3")) or bool(_TOO_MANY.search(self.text))

    @property
    def queue_id(self) -> str | None:
        """The server's name for the mail. No standard gives it a form, so failing a known one, all that is said."""
        if found := _QUEUE_ID.search(self.text):
            return found[1]
        return _PLEASANTRIES.sub("", self.text.removeprefix(self.status), count=1) or None
