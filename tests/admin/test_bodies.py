"""Kept bodies, `content` and `resend`."""

import email
import email.policy
import time
from datetime import timedelta

import pytest

from cloudmail import CloudMailError, ConfigurationError, MailMessage, PermanentRelayError
from tests.dispatch.rig import ANN, BOB, EVA, large_mail, mail
from tests.stores.rig import DAY

FINISHED = (
    b"From: shop@example.com\r\nTo: ann@example.com\r\nMessage-ID: <1@example.com>\r\nSubject: As is\r\n\r\nHi\r\n"
)


def parsed(data):
    return email.message_from_bytes(data, policy=email.policy.default)


def test_by_default_content_is_erased_on_delivery(any_rig, admin, relay):
    mail_id = any_rig.send()
    any_rig.drain(relay)
    assert admin.content(mail_id) is None
    with pytest.raises(CloudMailError, match="--keep-bodies"):
        admin.resend(mail_id)


def test_kept_content_is_what_went_and_is_resent_as_a_new_mail(any_rig, admin, relay):
    reset = MailMessage(sender="shop@example.com", to=ANN, template="password_reset", context={"url": "https://x.test"})
    ids = [
        any_rig.client.send(large_mail(cc=BOB, tags={"invoice": "7"}), priority="high"),
        any_rig.client.send(reset, render="dispatch"),
        any_rig.client.send(MailMessage.from_mime(FINISHED)),
    ]
    any_rig.drain(relay, keep_bodies="7d")
    went = {call.mail.id: call.mail.as_bytes() for call in relay.calls}
    assert {mail_id: admin.content(mail_id) for mail_id in ids} == went

    relay.calls.clear()
    new_ids = [admin.resend(ids[0], to=EVA), admin.resend(ids[1]), admin.resend(ids[2], to=EVA)]
    any_rig.drain(relay)
    again = {call.mail.id: call.mail for call in relay.calls}
    assert [again[new_id].recipients for new_id in new_ids] == [(EVA,), (ANN,), (EVA,)]
    for old_id, new_id in zip(ids, new_ids, strict=True):
        old, new = parsed(went[old_id]), parsed(again[new_id].as_bytes())
        assert (new["Message-ID"] != old["Message-ID"], new["Subject"], new["Cc"]) == (True, old["Subject"], None)
        assert [part.get_payload(decode=True) for part in new.walk()] == [
            part.get_payload(decode=True) for part in old.walk()
        ]
    first, second = map(admin.status, new_ids[:2])
    assert (first.priority, first.tags, second.template) == ("high", {"invoice": "7"}, "password_reset")


def test_a_body_is_kept_no_longer_than_asked_or_than_the_mail_lives(any_rig, relay):
    plain, expiring = any_rig.send(), any_rig.send(expires_at=timedelta(hours=1))
    any_rig.drain(relay, keep_bodies="7d")
    contents, now = any_rig.store.contents, time.time()
    assert [[bool(contents.get(each, now + days * DAY)) for each in (plain, expiring)] for days in (0, 1, 8)] == [
        [True, True],
        [True, False],
        [False, False],
    ]
    assert (sum(contents.delete_expired(now + DAY)), list(contents.ids())) == (1, [plain])


@pytest.mark.parametrize("by", ["drain", "purge"])
def test_expired_bodies_are_deleted(any_rig, admin, relay, by):
    any_rig.send()
    any_rig.drain(relay, keep_bodies="7d")
    [mail_id] = any_rig.store.contents.ids()
    any_rig.store.contents.put(mail_id, any_rig.store.contents.get(mail_id, 0), time.time() - 1)
    assert admin.content(mail_id) is None
    any_rig.drain(relay) if by == "drain" else admin.purge("30d")
    assert list(any_rig.store.contents.ids()) == []


def test_failed_mail_can_be_shown_and_sent_to_a_corrected_address(any_rig, admin, relay):
    mail_id = any_rig.client.send(mail("Invoice", to="ann@example.con"))
    with relay.on(PermanentRelayError("no such domain")):
        any_rig.drain(relay)
    assert parsed(admin.content(mail_id))["Subject"] == "Invoice"
    admin.resend(mail_id, to=ANN)
    any_rig.drain(relay)
    assert relay.calls[-1].mail.recipients == (ANN,)


def test_a_resend_that_would_surprise_is_refused(rig, sqlite_admin, relay):
    waiting, expired = rig.send(), rig.send(expires_at=timedelta(microseconds=1))
    assert b"Subject: Hello" in sqlite_admin.content(waiting)
    with pytest.raises(CloudMailError, match="still going to be sent"):
        sqlite_admin.resend(waiting)
    with pytest.raises(CloudMailError, match="has expired"):
        sqlite_admin.resend(expired, to=BOB)
    with pytest.raises(ConfigurationError, match="empty"):
        sqlite_admin.resend(waiting, to=[])
    assert rig.drain(relay).sent == 1
