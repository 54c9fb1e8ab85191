"""A provider that takes mail singly, and one with batches and idempotency keys behind the real `ResendRelay`."""

import json

import requests

from cloudmail import (
    NoAnswerError,
    PermanentRelayError,
    RelayResult,
    RelayUnavailableError,
    ResendRelay,
    TransientRelayError,
)
from cloudmail.features.campaigns import batches
from tests.simulation.history import Offer
from tests.simulation.programs import replace_everywhere

_URL = "http://provider.invalid"
_KEEPS_KEYS_FOR = 86400


class _Provider:
    def __init__(self, patch, scheduler, faults, history, note):
        self._scheduler, self._faults, self._history, self._note = scheduler, faults, history, note
        self._slowest = faults.dice.choice([0.2, 1, 2])

    def _offer(self, mail_id, subject, addresses, *, is_repeat=False):
        offers = [Offer(self._scheduler.now, mail_id, subject, address, is_repeat) for address in addresses]
        self._history.offers += offers
        self._note(f"{'repeats' if is_repeat else 'offers'} {mail_id} {subject!r} to {' '.join(addresses)}")
        return offers

    def _deliver(self, offers):
        self._history.delivered += offers
        for offer in offers:
            self._note(f"has delivered {offer.mail_id} {offer.subject!r} to {offer.address}")

    def _take_a_while(self):
        self._faults.near_a_relay_call()
        is_slow = self._faults.is_slow(0.05)
        self._scheduler.sleep(self._faults.dice.uniform(*(2, 20) if is_slow else (0.05, self._slowest)))


class SingleProvider(_Provider):
    """It delivers a mail as often as it is given it, and may take it for some of its recipients."""

    def new_relay(self):
        return self

    def relay(self, mail):
        strikes, dice = self._faults.strikes, self._faults.dice
        offers = self._offer(mail.id, mail.message.subject, mail.recipients)
        self._take_a_while()
        if strikes("refusals", 0.25):
            raise dice.choice(
                [PermanentRelayError("550 no"), TransientRelayError("451 later"), RelayUnavailableError(retry_after=1)]
            )
        refused, deferred = {}, {}
        for address in mail.recipients:
            if strikes("refusals", 0.1):
                dice.choice([refused, deferred])[address] = "not this one"
        if not (is_lost := strikes("no answers", 0.05)):
            self._deliver([offer for offer in offers if offer.address not in refused | deferred])
        self._take_a_while()
        if is_lost or strikes("no answers", 0.1):
            self._history.unanswered.add(mail.id)
            raise NoAnswerError("the line dropped")
        return RelayResult(refused=refused, deferred=deferred)


class BatchingProvider(_Provider):
    """Answers the relay's HTTP requests, none of which reaches a socket."""

    def __init__(self, patch, *parts):
        super().__init__(patch, *parts)
        self._answers, self._requests, self._repeated = {}, {}, set()
        begin_repeat, real_request = batches.begin_repeat, requests.Session.request

        def request(session, verb, url, **options):
            return (
                self._request(url, **options) if url.startswith(_URL) else real_request(session, verb, url, **options)
            )

        def note_repeat(store, key):
            """To its next holder a stored batch is unanswered, even if its first call was never made."""
            self._repeated.add((self._scheduler.program, key))
            return begin_repeat(store, key)

        replace_everywhere(patch, begin_repeat, note_repeat)
        patch.setattr(requests.Session, "request", request)

    def new_relay(self):
        return ResendRelay("re_simulated", api_url=_URL)

    def _request(self, url, *, headers, **content):
        strikes, history, key = self._faults.strikes, self._history, headers["Idempotency-Key"]
        is_batch = url.endswith("/batch")
        mails = json.loads(content["data"]) if is_batch else [content["json"]]
        is_repeat = (self._scheduler.program, key) in self._repeated
        mail_ids = [next(tag["value"] for tag in mail["tags"] if tag["name"] == "cloudmail_id") for mail in mails]
        offers = [
            self._offer(mail_id, mail["subject"], mail["to"], is_repeat=is_repeat)
            for mail_id, mail in zip(mail_ids, mails, strict=True)
        ]
        if is_batch and self._requests.setdefault(key, mails) != mails:
            history.changed_requests.append(key)
        self._take_a_while()
        if strikes("refusals", 0.1):
            return _reply(429, {"name": "rate_limit_exceeded"})
        is_lost = strikes("no answers", 0.1)
        reply = None if is_lost else self._answer_once(key, mails, offers, is_batch)
        self._take_a_while()
        if is_lost or strikes("no answers", 0.15):
            history.unanswered.update(() if is_batch else mail_ids)
            raise requests.ReadTimeout
        return reply

    def _answer_once(self, key, mails, offers, is_batch):
        answered_at, first, reply = self._answers.get(key, (0, None, None))
        if self._scheduler.now - answered_at < _KEEPS_KEYS_FOR:
            return reply if first == mails else _reply(409, {"name": "invalid_idempotent_request"})
        is_all_refused = self._faults.strikes("refusals", 0.1)
        refused = [at for at in range(len(mails)) if is_all_refused or self._faults.strikes("refusals", 0.1)]
        self._history.left_out_of_a_batch.update(offers[at][0].mail_id for at in refused if is_batch)
        if is_all_refused or (refused and not is_batch):
            return _reply(422, {"name": "validation_error"})
        taken = [each for at, each in enumerate(offers) if at not in refused]
        self._deliver([offer for each in taken for offer in each])
        data = [{"id": each[0].mail_id} for each in taken]
        reply = _reply(200, {"data": data, "errors": [{"index": at} for at in refused]} if is_batch else data[0])
        self._answers[key] = self._scheduler.now, mails, reply
        return reply


def _reply(status, body):
    response = requests.Response()
    response.status_code, response._content = status, json.dumps(body).encode()
    return response
