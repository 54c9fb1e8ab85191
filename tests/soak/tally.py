"""What the mail server and the receiver have seen, in 15 bytes for each mail, and what that comes to."""

import email
import math
import zlib
from array import array
from collections import Counter, defaultdict

from tests.soak.mails import BLOCK, WITH_OWN_RELAY, attachment, is_to_nobody, text

_KINDS = ("sent", "failed", "cancelled", "refused", "delivered", "bounced", "complained", "unsubscribed")
_BITS = {kind: 1 << place for place, kind in enumerate(_KINDS)}
_SENT, _FAILED, _CANCELLED, _REFUSED = (_BITS[kind] for kind in _KINDS[:4])
_ENDINGS = _SENT | _FAILED | _CANCELLED
_OBEYED_WITHIN = 5 + 2  # The promise, and the time from the start of a relay call to its MAIL.
_EXAMPLES = 5

LOST, WRONGLY_FAILED = "lost", "wrongly failed"
AGAINST_SUPPRESSION, MISSED = "sent against a suppression", "with a notification missed"


class Tally:
    """The servers' thread calls `arrive` and `tell`, and the feedback's thread `report` and sets `left_at`."""

    def __init__(self, mails, count):
        self.arrived = self.duplicates = self.notifications = self.stopped = 0
        self.ended = 0
        """The mails whose ending has been told, of those that are sure to end."""
        self.left_at = {}
        """For each person who has asked to leave, when that was confirmed."""
        self.wrong = Counter()
        self.examples = defaultdict(list)
        self._mails = mails
        self._copies, self._told, self._reported = bytearray(count), bytearray(count), bytearray(count)
        self._id_sums = [array("I", [0]) * count for _ in ("ending", "refusal", "event")]

    def arrive(self, number, recipient, data, began_at, *, is_tenants_relay):
        """Count a copy, and tell whether it is the first."""
        if (self._mails.block_of(number).tenant in WITH_OWN_RELAY) != is_tenants_relay:
            self.note("sent through the wrong relay", number)
        if recipient != self._mails.recipient(number) or not _is_intact(number, data):
            self.note("changed on the way", number)
        if self._may_be_stopped(number) and began_at > self.left_at[self._mails.leaver(number)] + _OBEYED_WITHIN:
            self.note(AGAINST_SUPPRESSION, number)
        is_first = not self._copies[number]
        self._copies[number] = 1
        self.arrived += is_first
        self.duplicates += not is_first
        return is_first

    def ask_to_leave(self, leaver):
        self.left_at[leaver] = math.inf

    def report(self, number, kind):
        """Expect a notification of this event."""
        self._reported[number] |= _BITS[kind]

    def tell(self, notification):
        number, bit = int(notification["tags"].get("number", -1)), _BITS.get(notification["kind"])
        if number < 0 or bit is None:
            self.note("told of without its record, or as expired", notification["mail_id"])
            return
        block, recipient = self._mails.block_of(number), None if bit & _ENDINGS else self._mails.recipient(number)
        if [notification[name] for name in ("tenant", "topic", "recipient")] != [block.tenant, block.topic, recipient]:
            self.note("told of with another's fields", number)
        if bit & (_FAILED | _CANCELLED) and self._copies[number] and not notification["may_have_arrived"]:
            self.note("told of as not sent, though it had arrived", number)
        sums = self._id_sums[0 if bit & _ENDINGS else 1 if bit == _REFUSED else 2]
        id_sum, told = zlib.crc32(notification["id"].encode()), self._told[number]
        if told & bit and sums[number] != id_sum:
            self.note("told of again under another id", number)
        sums[number], self._told[number] = id_sum, told | bit
        self.notifications += not told & bit
        self.ended += bool(bit & _ENDINGS and not told & _ENDINGS and self._mails.is_sure_to_end(number))

    def close(self, numbers):
        """Judge the mails that the senders were told had been accepted, once no more can happen to them."""
        for number in numbers:
            told, has_arrived = self._told[number], self._copies[number]
            if is_to_nobody(number):
                expected = _FAILED | _REFUSED
            elif self._may_be_stopped(number) and (told & _CANCELLED or not has_arrived):
                self.stopped += 1
                was_left_out = self._mails.block_of(number).way == "campaign" and not (told or has_arrived)
                expected = 0 if was_left_out else _CANCELLED | _REFUSED | (told & _SENT if has_arrived else 0)
            elif told & _FAILED or not has_arrived:
                self.note(WRONGLY_FAILED if told & _FAILED else LOST, number)
                continue
            else:
                expected = _SENT
            expected |= self._reported[number]
            if expected & ~told:
                self.note(MISSED, number)
            if told & ~expected:
                self.note("told of what did not happen", number)

    def note(self, what, mail):
        self.wrong[what] += 1
        if self.wrong[what] <= _EXAMPLES:
            self.examples[what].append(mail)

    def _may_be_stopped(self, number):
        return self._mails.is_in_scope(number) and self._mails.leaver(number) in self.left_at


def _is_intact(number, data):
    if number % BLOCK == BLOCK - 1:
        files = [part.get_payload(decode=True) for part in email.message_from_bytes(data).walk() if part.get_filename()]
        if files != [attachment(number)]:
            return False
    return text(number).encode() in data
