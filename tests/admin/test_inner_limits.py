"""The rate and quota of a built-in relay that a relay of the user's own calls."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest

from cloudmail import PermanentRelayError, RelayUnavailableError, ResendRelay, SmtpRelay
from tests.dispatch.rig import ANN, BOB, EVA, Relay, mail
from tests.support.proxy import FORBIDDEN
from tests.support.waiting import wait_until


class Own:
    def __init__(self, relay):
        self.relay = relay


def limited(smtp, **limits):
    return SmtpRelay(smtp.host, smtp.port, **limits)


def in_a_list(smtp):
    class Listed:
        relays = (limited(smtp, quota="5/d"),)

        def relay(self, mail):
            return self.relays[0].relay(replace(mail, envelope_sender="bounces@example.com"))

    return Listed()


def made_for_each_mail_in_another_thread(smtp):
    def relay(mail):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(limited(smtp, quota="5/d").relay, mail).result()

    return Own(relay)


def as_a_subclass(smtp):
    class Subclass(SmtpRelay):
        def relay(self, mail):
            return super().relay(mail)

    return Subclass(smtp.host, smtp.port, quota="5/d")


def in_a_closure_that_calls_every_error_permanent(smtp):
    inner = limited(smtp, quota="5/d")

    def relay(mail):
        try:
            return inner.relay(mail)
        except Exception as error:
            raise PermanentRelayError(str(error)) from None

    return Own(relay)


def drain(rig, relay, **options):
    with suppress(RelayUnavailableError):
        rig.drain(relay, **options)


def waiting(admin):
    records = list(admin.records(state="pending"))
    assert {(record.attempts, record.may_have_arrived) for record in records} <= {(0, False)}
    return len(records)


@pytest.mark.parametrize(
    "own",
    [in_a_list, made_for_each_mail_in_another_thread, as_a_subclass, in_a_closure_that_calls_every_error_permanent],
)
def test_the_quota_holds_across_restarts_and_the_other_mail_waits(rig, sqlite_admin, smtp, own):
    rig.send_many(20)
    for _ in range(2):
        drain(rig, own(smtp), max_attempts=1)
    assert (len(smtp.mails), waiting(sqlite_admin), sqlite_admin.stats().quotas[0].used) == (5, 15, 5)


def test_it_is_shared_with_a_worker_that_has_the_relay_itself(any_rig, resend_server):
    any_rig.send_many(3)
    any_rig.drain("resend://?quota=5/d")
    any_rig.send_many(4)
    drain(any_rig, Own(ResendRelay(quota="5/d").relay), redirect_to=EVA)
    assert (len(resend_server.mails), any_rig.waiting()) == (5, 2)


def test_the_rate_spaces_the_calls_and_all_mail_goes(rig, smtp):
    rig.send_many(12)
    dispatcher = rig.dispatcher(Own(limited(smtp, rate="3/s").relay), threads=12, max_attempts=1)
    dispatcher.start()
    times = [each.time for each in smtp.wait_for(12)]
    assert max(times) - min(times) > 2.5


def test_low_mail_leaves_the_last_tenth(rig, smtp):
    own = Own(limited(smtp, quota="10/d").relay)
    rig.send_many(11, priority="low")
    drain(rig, own)
    assert len(smtp.mails) == 9
    urgent = rig.send(priority="high")
    drain(rig, own, threads=1)
    assert rig.state(urgent) == "sent"


def test_recipients_who_got_nothing_take_none_of_the_quota(rig, sqlite_admin, smtp):
    smtp.on("rcpt", "550 5.1.1 No such user", when=lambda step: step.argument == BOB)
    smtp.on("mail", "421 4.3.2 Closing down", times=2)
    ids = rig.client.send_many([mail(to=[ANN, BOB]), mail(to=BOB), mail(to=EVA)])
    rig.start(Own(limited(smtp, quota="100/d").relay), retry_delay=0)
    wait_until(lambda: [rig.state(each) for each in ids] == ["sent", "failed", "sent"])
    assert sqlite_admin.stats().quotas[0].used == 2


def test_a_relay_that_falls_back_on_another_does_so_at_the_quota(rig, smtp):
    inner, spare = limited(smtp, quota="2/d"), Relay()

    def relay(mail):
        try:
            return inner.relay(mail)
        except RelayUnavailableError:
            return spare.relay(mail)

    rig.send_many(5)
    assert (rig.drain(Own(relay)).sent, len(smtp.mails), len(spare.calls)) == (5, 2, 3)


def one_by_one(inner):
    def relay(mail):
        for address in mail.recipients:
            inner.relay(replace(mail, recipients=(address,)))

    return Own(relay)


def test_the_rate_costs_no_attempt_of_a_mail_that_takes_several_calls(rig, smtp):
    rig.client.send(mail(to=[ANN, BOB]))
    assert (rig.drain(one_by_one(limited(smtp, rate="24/m")), max_attempts=1).sent, len(smtp.mails)) == (1, 2)
    assert smtp.mails[1].time - smtp.mails[0].time > 1


def test_a_quota_that_ends_within_a_mail_gives_nobody_a_second_copy(rig, smtp):
    mail_id = rig.client.send(mail(to=[ANN, BOB, EVA]))
    drain(rig, one_by_one(limited(smtp, quota="2/d")))
    assert dict(rig.record(mail_id).recipients) == {ANN: "sent", BOB: "sent", EVA: "pending"}


def test_a_mail_that_could_never_fit_goes_to_the_next_relay(rig, smtp, relay):
    rig.client.send(mail(to=[ANN, BOB, EVA]))
    rig.drain([Own(limited(smtp, quota="2/d").relay), relay])
    assert (smtp.mails, len(relay.calls)) == ([], 1)


def test_an_outage_of_the_store_lifts_no_limit(azure_proxy, azure_rig, smtp):
    mail_id = azure_rig.send()
    azure_proxy.inject(FORBIDDEN, when=lambda call: "limits" in call.path)
    drain(azure_rig, Own(limited(smtp, quota="5/d").relay), url=azure_proxy.connection_string, max_attempts=1)
    assert (smtp.mails, azure_rig.state(mail_id)) == ([], "pending")
