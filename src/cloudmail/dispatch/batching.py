"""Many mails of a campaign in one relay call. `features/campaigns/batches.py` says what keeps that from repeating any.

A mail that a batch has not taken goes again by itself, and so draws the provider's own reason.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from cloudmail.dispatch import answers, policy
from cloudmail.dispatch.answers import Answer, Kind
from cloudmail.dispatch.attempt import Attempt
from cloudmail.dispatch.calling import Caller
from cloudmail.dispatch.clock import Clock
from cloudmail.dispatch.gates import Gates
from cloudmail.dispatch.leased import LeasedMail
from cloudmail.dispatch.loading import AFTER_A_STORE_ERROR, Loader
from cloudmail.dispatch.rounds import Verdict
from cloudmail.dispatch.route import Route
from cloudmail.dispatch.settling import Settler
from cloudmail.dispatch.store_health import STORE_ERRORS
from cloudmail.errors import LeaseLostError, UnreadableMailError
from cloudmail.features.campaigns import batches
from cloudmail.model.record import MailState
from cloudmail.payload.frames import Packed
from cloudmail.stores.base import Settlement, Store


@dataclass(frozen=True)
class Batcher:
    store: Store
    gates: Gates
    loader: Loader
    caller: Caller
    settler: Settler
    clock: Clock

    def send(self, attempt: Attempt) -> None:
        assert attempt.call is not None
        route = attempt.call.route
        assert route.profile.batching is not None
        loaded = self._load(attempt, route)
        key = batches.new_key(route.profile.account, self.clock.time())
        try:
            members = self._mark(list(loaded), key)
            request = route.profile.batching.request([loaded[each] for each in members])
            mail_ids = [each.mail.header.id for each in members]
            is_on = bool(members) and batches.begin(self.store, key, mail_ids, request, self.clock.time())
            if is_on and not all(self._is_still_admitted(each.mail) for each in members):  # Storing may have been slow.
                is_on = not batches.end(self.store, key, {}, unless_repeated=True)
        except STORE_ERRORS:
            self._defer(list(loaded))
            return
        if not is_on:
            self._unmark(members)
            return
        self._call(attempt, members, key, mail_ids, request, is_first=True)

    def check(self, attempt: Attempt) -> None:
        members, key, now = self._not_yet_sent(attempt), attempt.mail.header.progress.batch or "", self.clock.time()
        try:
            batch = batches.look_up(self.store, key, now)
        except STORE_ERRORS:
            self._defer(members)
            return
        if batch.accepted is not None:
            route = self.settler.router.route_of_batch(key)
            self._conclude(
                members, batch.accepted, Verdict(0, counts=True, relay=route.profile.name if route else None)
            )
            return
        for each in members:
            if batches.is_too_old(key, now):
                self.settler.settle(each.mail, policy.failed(each.mail.header.progress, policy.BATCH_TOO_OLD))
            elif each.mail.header.id in batch.mail_ids:
                each.mail.checked_batch, each.goes_again = key, True
            else:
                self._unmark([each])

    def repeat(self, attempt: Attempt) -> None:
        """No gate is asked, since the provider may have sent the batch already."""
        members, key = self._not_yet_sent(attempt), attempt.mail.header.progress.batch or ""
        try:
            batch, request = batches.begin_repeat(self.store, key)
        except STORE_ERRORS:
            self._defer(members)
            return
        if batch.accepted is not None or batches.is_too_old(key, self.clock.time()):
            for each in members:
                each.mail.checked_batch, each.goes_again = None, True
        elif request is None:
            self._defer(members)
        elif members:
            self._call(attempt, members, key, list(batch.mail_ids), request, is_first=False)

    def conclude_all(self, attempt: Attempt, answer: Answer) -> None:
        """Give every mail of the call the same answer, and the same backoff, so that they come back together."""
        members = attempt.in_call or []
        verdict = self.caller.end(attempt, members[0].mail, answer)
        for each in members:  # The batch's key says that it may have arrived, until the repeat has settled that.
            self.settler.add_answer(each.mail, replace(answer, may_have_arrived=False), verdict)
        self._end_rounds(members)

    def _load(self, attempt: Attempt, route: Route) -> dict[Attempt, bytes]:
        assert route.profile.batching is not None
        loaded = {}
        for each in self._not_yet_sent(attempt):
            if prepared := self.loader.load(each):
                if item := route.profile.batching.item(prepared.outgoing):
                    loaded[each] = item
                else:
                    each.mail.goes_singly = each.goes_again = True
        return loaded

    def _mark(self, members: list[Attempt], key: str) -> list[Attempt]:
        """Put the key into each record, and return the mails that are still ours."""
        mails = [each.mail for each in members]
        for mail in mails:
            mail.header = mail.header.with_progress(mail.header.progress.but(batch=key))
        marks = [Settlement(mail.lease, MailState.PROCESSING, mail.header.progress, mail.timeout) for mail in mails]
        written = set(self.store.write_ahead(marks))
        for mail in (mail for mail in mails if mail.lease not in written):
            with suppress(LeaseLostError):
                mail.renew(mail.header.progress)
        return [each for each in members if not each.mail.is_lost]

    def _is_still_admitted(self, mail: LeasedMail) -> bool:
        recipients = mail.summary.recipients if mail.summary else ()
        is_suppressed = any(self.gates.why_suppressed(mail, address) for address in recipients)
        return (
            self.gates.admits(mail) and not is_suppressed and not policy.without_a_relay(mail.header, self.clock.time())
        )

    def _call(
        self, attempt: Attempt, members: list[Attempt], key: str, mail_ids: list[str], request: bytes, *, is_first: bool
    ) -> None:
        assert attempt.call is not None
        route, accepted = attempt.call.route, dict[str, str]()

        def relay() -> Answer:
            assert route.profile.batching is not None
            try:
                provider_ids = route.profile.batching.send(key, request, len(mail_ids), attempt.cancellation)
            except Exception as error:
                return answers.of_batch_error(error, route.profile)
            accepted.update((mail_id, its) for mail_id, its in zip(mail_ids, provider_ids, strict=True) if its)
            return Answer(Kind.ACCEPTED)

        attempt.in_call = members
        answer = self.caller.call(attempt, route, len(request), relay)
        is_over = self._store_outcome(key, answer, accepted, is_first=is_first)
        if attempt.is_abandoned:
            return
        if is_over and answer.kind is not Kind.UNAVAILABLE:
            taken = tuple(Kind.ACCEPTED if each.mail.header.id in accepted else Kind.REFUSED for each in members)
            left_out = (Kind.REFUSED,) * (attempt.call.recipients - len(members))
            learnt = Answer(
                Kind.ACCEPTED if accepted else Kind.REFUSED, by_recipient=(taken + left_out)[: attempt.call.recipients]
            )
            for each in members:
                each.mail.goes_singly = True
            self._conclude(members, accepted, self.caller.end(attempt, members[0].mail, learnt))
            return
        for each in members:
            each.mail.checked_batch = key
            each.mail.header = each.mail.header.with_progress(
                each.mail.header.progress.but(batch=None if is_over else key)
            )
        self.conclude_all(attempt, answer if answer.kind is not Kind.REFUSED else Answer(Kind.UNCLEAR, answer.reason))

    def _store_outcome(self, key: str, answer: Answer, accepted: Mapping[str, str], *, is_first: bool) -> bool:
        """Tell whether the batch is over. A refusal counts only if there has been no other call."""
        if answer.kind is Kind.ACCEPTED:
            with suppress(*STORE_ERRORS):  # A repeat would draw the same answer.
                batches.end(self.store, key, accepted)
            return True
        if is_first and answer.kind is not Kind.UNANSWERED:
            with suppress(*STORE_ERRORS):
                return batches.end(self.store, key, {}, unless_repeated=True)
        return False

    def _conclude(self, members: list[Attempt], accepted: Mapping[str, str], verdict: Verdict) -> None:
        sent = [each for each in members if each.mail.header.id in accepted]
        self._unmark([each for each in members if each.mail.header.id not in accepted])
        for each in sent:
            if self.settler.bodies.keep_for:
                with suppress(UnreadableMailError, *STORE_ERRORS):
                    self.settler.bodies.keep(each.mail.header, Packed(each.mail.header.size, each.mail.lease.load()))
            self.settler.add_answer(
                each.mail, Answer(Kind.ACCEPTED, provider_id=accepted[each.mail.header.id]), verdict
            )
        self._end_rounds(sent)

    def _end_rounds(self, members: list[Attempt]) -> None:
        """Record the outcomes in one commit."""
        jitter, decisions = self.settler.jitter(), {}
        for each in members:
            if each.mail.round.goes_on:
                each.goes_again = True
            else:
                decisions[each.mail] = self.settler.after_round(each.mail, jitter)
        with suppress(*STORE_ERRORS):  # The recorder outlasts an outage.
            self.store.write_ahead(
                [Settlement(mail.lease, each.state, each.progress, each.delay) for mail, each in decisions.items()]
            )
        for mail, decision in decisions.items():
            self.settler.end_round(mail, decision)

    def _unmark(self, members: list[Attempt]) -> None:
        for each in members:
            each.mail.header, each.goes_again = (
                each.mail.header.with_progress(each.mail.header.progress.but(batch=None)),
                True,
            )

    def _defer(self, members: list[Attempt]) -> None:
        """They keep their mark, since the write whose answer is missing may have begun the batch."""
        for each in members:
            self.settler.defer(each.mail, AFTER_A_STORE_ERROR)

    def _not_yet_sent(self, attempt: Attempt) -> list[Attempt]:
        return [each for each in (attempt, *attempt.companions) if not self.settler.recorder.catch_up(each.mail)]
