"""What one relay call carries: a mail, or a provider's batch with its journal.

`features/campaigns/batches.py` says how the journal keeps a batch from repeating any mail.
"""

from __future__ import annotations

from collections.abc import Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from cloudmail.dispatch.health import STORE_ERRORS
from cloudmail.dispatch.leases import LeasedMail
from cloudmail.dispatch.routing.route import Route
from cloudmail.dispatch.rules import answers, policy
from cloudmail.dispatch.rules.answers import Answer, Kind
from cloudmail.dispatch.rules.policy import Decision
from cloudmail.errors import RelayUnavailableError
from cloudmail.features.campaigns import batches
from cloudmail.model.record import MailState
from cloudmail.providers.base import OutgoingMail, mail_in_relay
from cloudmail.providers.cancellation import Cancellation
from cloudmail.stores.base import Store
from cloudmail.tracing import relay_span


class Conclusion(NamedTuple):
    """What came of a call."""

    of_the_relay: Answer
    of_each_mail: Mapping[LeasedMail, Answer | None]
    """None for one that a batch has not taken. It goes again by itself, and so draws the provider's own reason."""
    ends_a_batch: bool = False


class Request(Protocol):
    @property
    def mails(self) -> Sequence[LeasedMail]: ...

    @property
    def size(self) -> int: ...

    def send(self, cancellation: Cancellation) -> Answer:
        """Call the relay. It raises nothing."""

    def conclude(self, answer: Answer, recipients: int) -> Conclusion:
        """Share the answer out among the mails, and change none of them. The call has counted so many `recipients`."""


class SingleRequest:
    def __init__(self, route: Route, mail: LeasedMail, outgoing: OutgoingMail, trace: dict[str, str]) -> None:
        self.mails = [mail]
        self.size = mail.header.size
        self._route = route
        self._outgoing = [outgoing]  # It is let go of after the call, since recording may take long.
        self._trace = trace

    def send(self, cancellation: Cancellation) -> Answer:
        outgoing, profile = self._outgoing.pop(), self._route.profile
        outer = mail_in_relay.set(outgoing)
        try:
            with relay_span([outgoing.id], self._trace):
                result: object = self._route.relay.relay(outgoing)
                if isinstance(result, Coroutine):  # Nothing has been sent, though the call has returned.
                    result.close()
                    raise RelayUnavailableError("its relay method returned a coroutine: make it wait for the answer")
        except BaseException as error:  # Even `sys.exit()` in a relay ends only this attempt.
            return answers.of_error(error, outgoing, profile)
        finally:
            mail_in_relay.reset(outer)
        return answers.of_result(result, outgoing, profile)

    def conclude(self, answer: Answer, recipients: int) -> Conclusion:
        return Conclusion(answer, {self.mails[0]: answer})


@dataclass
class BatchRequest:
    store: Store
    route: Route
    key: str
    mails: Sequence[LeasedMail]
    """Those in hand. A repeat may carry others too."""
    mail_ids: Sequence[str]
    body: bytes
    is_repeat: bool
    trace: dict[str, str] = field(default_factory=dict)
    _accepted: dict[str, str] = field(default_factory=dict)

    @classmethod
    def begin(
        cls, store: Store, route: Route, key: str, items: Mapping[LeasedMail, bytes], now: float
    ) -> BatchRequest | None:
        """Put a batch of marked mails into the journal. None if another worker has already taken it for unsent."""
        assert route.profile.batching is not None
        mail_ids, body = [mail.header.id for mail in items], route.profile.batching.request(list(items.values()))
        is_on = bool(items) and batches.begin(store, key, mail_ids, body, now)
        return cls(store, route, key, list(items), mail_ids, body, is_repeat=False) if is_on else None

    @classmethod
    def repeat(cls, store: Store, route: Route, key: str, mails: Sequence[LeasedMail]) -> BatchRequest | None:
        """Take an unanswered batch from the journal. None if it has ended meanwhile, or its request is gone."""
        batch, body = batches.begin_repeat(store, key)
        return None if body is None else cls(store, route, key, mails, batch.mail_ids, body, is_repeat=True)

    @property
    def size(self) -> int:
        return len(self.body)

    def withdraw(self) -> bool:
        """End the batch as one that took nothing. False if a repeat may be under way, so that this proves nothing."""
        return not self.is_repeat and batches.end(self.store, self.key, {}, unless_repeated=True)

    def send(self, cancellation: Cancellation) -> Answer:
        assert self.route.profile.batching is not None
        try:
            with relay_span(self.mail_ids, self.trace):
                provider_ids = self.route.profile.batching.send(self.key, self.body, len(self.mail_ids), cancellation)
        except Exception as error:
            return answers.of_batch_error(error, self.route.profile)
        self._accepted = {mail_id: its for mail_id, its in zip(self.mail_ids, provider_ids, strict=True) if its}
        return Answer(Kind.ACCEPTED)

    def conclude(self, answer: Answer, recipients: int) -> Conclusion:
        """Add the outcome to the journal too."""
        is_over = answer.kind is Kind.ACCEPTED
        with suppress(*STORE_ERRORS):  # A repeat would draw the same answer.
            if is_over:
                batches.end(self.store, self.key, self._accepted)
            elif answer.kind is not Kind.UNANSWERED:
                is_over = self.withdraw()
        if not is_over or answer.kind is Kind.UNAVAILABLE:
            answer = Answer(Kind.UNCLEAR, answer.reason) if answer.kind is Kind.REFUSED else answer
            # The batch's key says that they may have arrived, until the repeat has settled that.
            return Conclusion(answer, dict.fromkeys(self.mails, replace(answer, may_have_arrived=False)), is_over)
        of_each = {mail: _acceptance(mail, self._accepted) for mail in self.mails}
        kinds = [*(Kind.ACCEPTED if each else Kind.REFUSED for each in of_each.values()), *[Kind.REFUSED] * recipients]
        kind = Kind.ACCEPTED if self._accepted else Kind.REFUSED
        return Conclusion(Answer(kind, by_recipient=tuple(kinds[:recipients])), of_each, ends_a_batch=True)


def recover(
    store: Store, key: str, mails: Sequence[LeasedMail], now: float, repeatable_for: float
) -> dict[LeasedMail, Answer | Decision]:
    """Ask the journal what came of the batch that these mails are marked with. Those still in doubt are left out."""
    batch, found = batches.look_up(store, key, now), dict[LeasedMail, Answer | Decision]()
    for mail in mails:
        progress = mail.header.progress
        if acceptance := _acceptance(mail, batch.accepted or {}):
            found[mail] = acceptance
        elif batch.accepted is None and batches.is_too_old(key, now, repeatable_for):
            found[mail] = policy.failed(progress, policy.BATCH_TOO_OLD)
        elif batch.accepted is not None or mail.header.id not in batch.mail_ids:
            found[mail] = Decision(MailState.PROCESSING, progress.but(batch=None))
    return found


def _acceptance(mail: LeasedMail, accepted: Mapping[str, str]) -> Answer | None:
    provider_id = accepted.get(mail.header.id)
    return Answer(Kind.ACCEPTED, provider_id=provider_id) if provider_id else None
