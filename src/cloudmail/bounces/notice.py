"""What a bounce or complaint mail says, and of which mail and recipients."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from itertools import islice, pairwise

from cloudmail.bounces import wording
from cloudmail.bounces.parts import Parts, split
from cloudmail.model.causes import ADDRESS
from cloudmail.model.diagnosis import has_reply_code, proves_no_such_address
from cloudmail.model.events import EventKind, Report, reported_time

_MAX_MESSAGE_IDS = 5
_MESSAGE_ID = re.compile(
    r"(?<![\w-])(?:(?:x-)?original-)?message-id\s{0,4}:\s{0,20}(<[^<>\s]{1,990}>|[^<>\s]{1,990})", re.IGNORECASE
)
_FIELD = re.compile(r"^([a-z][\w-]{0,40}+) ?:[ \t]*+(.*+(?:\n[ \t]++.*+)*+)", re.IGNORECASE | re.MULTILINE)
_LIST_OF_ALL_RECIPIENTS = re.compile(
    r"^[ >\t]*+(?:to|cc|from|subject) ?:(?:.*[,;] *\n)*+.*+", re.IGNORECASE | re.MULTILINE
)
_KIND_OF_ACTION: dict[str, EventKind] = {
    "failed": "bounced",
    "failure": "bounced",
    "expired": "bounced",
    "delayed": "delayed",
    "delivered": "delivered",
}
_KIND_OF_FEEDBACK: dict[str, EventKind] = {"abuse": "complained", "fraud": "complained", "opt-out": "unsubscribed"}


@dataclass(frozen=True)
class _Status:
    """One recipient's fields in a delivery status notification."""

    addresses: tuple[str, ...]
    """The one that the mail was sent to, and last the one that was tried. They differ behind an alias."""
    kind: EventKind | None
    status: str
    diagnostic: str


@dataclass(frozen=True)
class Notice:
    message_ids: tuple[str, ...]
    """Those that it quotes, the likeliest first."""
    at: float | None
    kind: EventKind
    """Unless it has `statuses`."""
    prose: str = ""
    named: tuple[str, ...] = ()
    """In lower case, those whom it is about. Where it has no fields for that, every address in its words."""
    statuses: tuple[_Status, ...] = ()
    author: tuple[str, ...] = ()
    """Its From address, where only its subject makes it a notice. A recipient's own reply can look like that."""

    def reports(self, recipients: Sequence[str], *, is_only_one: bool = False) -> list[Report]:
        """Say what it reports of those of these recipients whom it names.

        `is_only_one` takes it to be about the single recipient, named or not. A bounce that names someone else, as
        after forwarding, proves nothing of this address.
        """
        if any(address.lower() in self.author for address in recipients):
            return []
        named = set(self.named)
        ours = [address for address in recipients if address.lower() in named]
        if ours or not is_only_one:
            passages = _passages(self.prose, recipients)
            return [report for each in ours for report in self._of(each, passages[each.lower()])]
        stand_in = self.statuses[0].addresses[0] if self.statuses and self.statuses[0].addresses else ""
        is_of_another = any(not wording.is_daemon(address) for address in self.named)
        return [
            replace(report, recipient=recipients[0], is_address_gone=report.is_address_gone and not is_of_another)
            for report in self._of(stand_in, self.prose)
        ]

    def _of(self, recipient: str, prose: str) -> list[Report]:
        if self.kind not in ("bounced", "delayed"):
            return [Report(recipient, self.kind, self.prose, self.at)]
        if not self.statuses and wording.went_through(prose):
            return []
        if not self.statuses:
            return [Report(recipient, self.kind, wording.gist(prose), self.at, wording.is_proof(prose, recipient))]
        theirs = [each for each in self.statuses if recipient.lower() in each.addresses] or self.statuses[:1]
        status = next((each for each in theirs if each.kind == "bounced"), theirs[0])
        if status.kind is None:
            return []
        # The prose often lists every possible cause, so it counts only where the fields give none.
        words = status.diagnostic if wording.has_words(status.diagnostic) else f"{status.diagnostic}\n\n{prose}"
        detail = status.diagnostic if has_reply_code(status.diagnostic) else f"{status.status} {wording.gist(words)}"
        # Sendmail turns every 553 into 5.1.3, whatever it was about.
        code = "" if status.status == "5.1.3" and status.diagnostic.startswith("553") else status.status
        is_their_mailbox = len(theirs) == 1 and status.addresses[-1:] in ((), (recipient.lower(),))
        is_gone = is_their_mailbox and proves_no_such_address(f"{code} {words}", recipient)
        return [Report(recipient, status.kind, detail, self.at, is_gone)]


def read_notice(data: bytes) -> Notice | None:
    """None for any other mail, such as an automatic reply. Raises `InvalidMessageError` for what is no mail."""
    parts = split(data)
    at = reported_time(parts.header("Date"), parsedate_to_datetime)
    notice = Notice(tuple(islice(_message_ids(parts), _MAX_MESSAGE_IDS)), at, "bounced")
    fields = _fields(parts.fields)
    if "feedback-type" in fields or wording.is_complaint(parts):
        return _complaint(notice, parts, fields)
    is_from_a_server = wording.is_from_a_server(parts)
    if statuses := tuple(_statuses(parts.fields or (parts.prose if is_from_a_server else ""))):
        named = tuple(address for status in statuses for address in status.addresses)
        return replace(notice, prose=parts.prose, named=named, statuses=statuses)
    if not is_from_a_server or (kind := wording.kind_of_failure(parts)) is None:
        return None
    prose = _LIST_OF_ALL_RECIPIENTS.sub("", parts.prose)
    author = () if wording.is_daemon(parts.header("From")) else _addresses(parts.header("From"))
    named = _addresses(parts.header("X-Failed-Recipients") or prose)
    return replace(notice, kind=kind, prose=prose, named=named, author=author)


def _complaint(notice: Notice, parts: Parts, fields: dict[str, str]) -> Notice | None:
    """Other feedback, such as of a failed DMARC check, is not the recipient's doing."""
    feedback = fields.get("feedback-type", "abuse").lower().partition(" ")[0]
    if feedback not in _KIND_OF_FEEDBACK:
        return None
    quoted = _fields(parts.quoted)
    recipient = fields.get("original-rcpt-to") or fields.get("removal-recipient")
    named = _addresses(recipient or quoted.get("x-hmxmroriginalrecipient", ""))
    return replace(notice, kind=_KIND_OF_FEEDBACK[feedback], prose=f"reported as {feedback}", named=named)


def _statuses(text: str) -> Iterator[_Status]:
    for fields in _blocks(text):
        if "action" in fields and ("final-recipient" in fields or "original-recipient" in fields):
            addresses = _addresses(f"{fields.get('original-recipient', '')} {fields.get('final-recipient', '')}")
            kind = _KIND_OF_ACTION.get(fields["action"].lower().partition(" ")[0])
            diagnostic = re.sub(r"^[\w-]+ ?; ?", "", fields.get("diagnostic-code", ""))
            yield _Status(addresses, kind, fields.get("status", ""), diagnostic)


def _blocks(text: str) -> Iterator[dict[str, str]]:
    """Not every server leaves a blank line between recipients, so a block ends where a field comes again."""
    block: dict[str, str] = {}
    for field in _FIELD.finditer(text):
        name = field[1].lower()
        is_next_recipient = name.endswith("-recipient") and text.endswith("\n\n", 0, field.start())
        if name in block or (is_next_recipient and "action" in block and "final-recipient" in block):
            yield block
            block = {}
        block[name] = " ".join(field[2].split())
    yield block


def _fields(text: str) -> dict[str, str]:
    """The values of a repeated field are joined."""
    values: dict[str, list[str]] = defaultdict(list)
    for name, value in _FIELD.findall(text):
        values[name.lower()] += value.split()
    return {name: " ".join(words) for name, words in values.items()}


def _message_ids(parts: Parts) -> Iterator[str]:
    found = [match[1] for text in (parts.quoted, parts.fields, parts.prose) for match in _MESSAGE_ID.finditer(text)]
    replied_to = [each for name in ("In-Reply-To", "References") for each in parts.header(name).split()[-1:]]
    yield from dict.fromkeys([*found[:1], *replied_to, *found[1:]])


def _addresses(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(address.strip("'").lower() for address in ADDRESS.findall(text)))


def _passages(prose: str, recipients: Sequence[str]) -> dict[str, str]:
    """Where the words list several people, give each those from their own lines up to the next person's."""
    ours, lines = set(map(str.lower, recipients)), prose.splitlines()
    starts = []
    for at, line in enumerate(lines):
        named = _addresses(line)
        opens_with_one = named and line.lstrip(" \t<*\"'").lower().startswith(named[0])
        if people := [address for address in named if address in ours] or (named[:1] if opens_with_one else ()):
            starts.append((at, people))
    if len({address for _, people in starts for address in people}) < 2:
        return dict.fromkeys(ours, prose)
    passages: dict[str, str] = defaultdict(str)
    for (start, people), (end, _) in pairwise([*starts, (len(lines), ())]):
        if len(people) == 1:
            passages[people[0]] += "\n".join(lines[start:end]) + "\n"
    return passages
