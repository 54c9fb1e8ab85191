"""Retrying and resending, where they meet suppressions, opt-outs, expiry and a campaign's cancel."""

import time
from datetime import timedelta

import pytest

from cloudmail import CloudMailError, EmailAdmin, EmailClient, PermanentRelayError
from tests.campaigns.lists import NAME
from tests.dispatch.rig import ANN, mail
from tests.support.waiting import wait_until


@pytest.fixture
def her(queue):
    """An address of the test's own, since tests on Azurite share one list."""
    return f"{queue}@example.com"


def fail_all(rig, relay):
    with relay.on(PermanentRelayError("550 No")):
        rig.drain(relay)
    relay.calls.clear()


def sent_in_a_campaign(rig, admin, relay, address):
    rig.client.send_campaign(NAME, [mail("News", to=address)])
    rig.drain(relay, keep_bodies="1h")
    relay.calls.clear()
    return next(admin.records(campaign=NAME)).id


@pytest.mark.parametrize("reason", ["unsubscribed", "complained", "bounced", "manual"])
def test_a_campaigns_mail_is_not_resent_to_one_who_has_left(rig, sqlite_admin, relay, her, reason):
    mail_id = sent_in_a_campaign(rig, sqlite_admin, relay, ANN)
    sqlite_admin.suppress(ANN, reason)
    sqlite_admin.suppress(her, reason)
    for to in (None, her):
        with pytest.raises(CloudMailError, match=rf"{to or ANN} is suppressed \({reason}\)"):
            sqlite_admin.resend(mail_id, to=to)
    assert rig.waiting() == 0


def test_a_resent_copy_and_its_own_copy_obey_an_opt_out_that_comes_later(any_rig, admin, relay, her):
    copy = admin.resend(sent_in_a_campaign(any_rig, admin, relay, her))
    any_rig.drain(relay, keep_bodies="1h")
    second = admin.resend(copy)
    admin.suppress(her, "unsubscribed")
    any_rig.drain(relay)
    assert (len(relay.calls), any_rig.state(second)) == (1, "cancelled")
    with pytest.raises(CloudMailError, match="unsubscribed"):
        admin.resend(copy)


def test_other_mail_is_resent_and_retried_despite_an_opt_out(rig, sqlite_admin, relay):
    mail_id = rig.send()
    fail_all(rig, relay)
    sqlite_admin.suppress(ANN, "unsubscribed")
    assert (bool(sqlite_admin.resend(mail_id)), sqlite_admin.retry(mail_id), rig.drain(relay).sent) == (True, True, 2)


def test_a_retry_for_nobody_is_refused_and_changes_nothing(any_rig, admin, relay, her, cli, on_store):
    mail_id = any_rig.client.send(mail(to=her))
    fail_all(any_rig, relay)
    before = admin.status(mail_id)
    admin.suppress(her)
    assert not admin.retry(mail_id)
    assert f"{her} is suppressed (manual)" in cli("retry", mail_id, code=1).stderr
    assert (any_rig.drain(relay).cancelled, admin.status(mail_id), bool(admin.content(mail_id))) == (0, before, True)
    admin.unsuppress(her)
    assert (admin.retry(mail_id), any_rig.drain(relay).sent) == (True, 1)


def test_so_is_one_without_the_ledger(azure_rig, relay, her):
    with EmailClient(azure_rig.url, queue=azure_rig.queue, ledger=False) as client:
        mail_id = client.send(mail(to=her))
    fail_all(azure_rig, relay)
    with EmailAdmin(azure_rig.url, queue=azure_rig.queue) as admin:
        admin.suppress(her)
        assert (admin.retry(mail_id), admin.unsuppress(her), admin.retry(mail_id)) == (False, True, True)


def test_a_retried_mail_that_is_then_suppressed_fails_again_with_its_content(any_rig, admin, relay, her):
    mail_id = any_rig.client.send(mail(to=her))
    fail_all(any_rig, relay)
    assert admin.retry(mail_id)
    admin.suppress(her)
    assert (any_rig.drain(relay).failed, relay.calls) == (1, [])
    assert (any_rig.state(mail_id), "suppressed (manual)" in any_rig.record(mail_id).last_error) == ("failed", True)
    admin.unsuppress(her)
    assert (admin.retry(mail_id), any_rig.drain(relay).sent) == (True, 1)


def test_a_retry_goes_to_those_who_are_not_suppressed(rig, sqlite_admin, relay, her):
    mail_id = rig.client.send(mail(to=[ANN, her]))
    fail_all(rig, relay)
    sqlite_admin.suppress(her)
    assert (sqlite_admin.retry(mail_id), rig.drain(relay).sent, relay.calls[0].mail.recipients) == (True, 1, (ANN,))


def test_a_failed_copy_of_a_campaigns_mail_is_not_retried_against_an_opt_out(rig, sqlite_admin, relay):
    copy = sqlite_admin.resend(sent_in_a_campaign(rig, sqlite_admin, relay, ANN))
    fail_all(rig, relay)
    sqlite_admin.suppress(ANN, "unsubscribed")
    assert not sqlite_admin.retry(copy)


def test_mail_that_has_expired_is_not_retried(rig, sqlite_admin, relay):
    mail_id = rig.send(expires_at=timedelta(seconds=2))
    fail_all(rig, relay)
    wait_until(lambda: time.time() > rig.record(mail_id).expires_at.timestamp())
    assert (sqlite_admin.retry(mail_id), rig.waiting()) == (False, 0)
