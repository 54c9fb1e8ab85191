"""`client.cancel` frees a mail's idempotency key, and no other cancel does."""

from datetime import timedelta

import pytest
from sqlalchemy import create_engine

from cloudmail import ConfigurationError, EmailClient, PermanentRelayError
from cloudmail.features.files import cleanup
from tests.dispatch.rig import ANN, BOB, large_mail, mail
from tests.events.samples import SECRET

KEY = "reminder-7"


def remind(rig, subject, build=mail, **options):
    return rig.client.send(build(subject), idempotency_key=KEY, **options)


@pytest.mark.parametrize("build", [mail, large_mail], ids=["small", "large"])
@pytest.mark.parametrize("is_seen", [False, True], ids=["unseen", "seen by a worker"])
def test_a_moved_reminder_goes_and_every_earlier_send_stays_cancelled(any_rig, admin, relay, build, is_seen):
    old = remind(any_rig, "Old", build, send_at=timedelta(hours=1))
    if is_seen:
        any_rig.drain(relay)
    remind(any_rig, "Repeat of the old", build)
    assert (any_rig.client.cancel(old), any_rig.state(old)) == (True, "cancelled")
    assert [remind(any_rig, "Moved", build), remind(any_rig, "Moved", build)] == [old, old]
    admin.purge("30d")
    any_rig.drain(relay)
    assert (relay.subjects, [(each.subject, each.state) for each in admin.records(to=ANN)]) == (
        ["Moved"],
        [("Moved", "sent")],
    )
    remind(any_rig, "Late repeat")
    assert (any_rig.client.cancel(old), any_rig.drain(relay).sent) == (False, 0)


def test_a_reminder_can_be_moved_again_and_again(any_rig, relay):
    for subject in ("First", "Second"):
        assert any_rig.client.cancel(remind(any_rig, subject))
    any_rig.client.send_many(
        [mail("Other"), mail("Third", to=BOB)], idempotency_key=lambda each: KEY if each.subject == "Third" else None
    )
    any_rig.drain(relay)
    assert sorted(relay.subjects) == ["Other", "Third"]


def test_the_new_mail_has_nothing_of_a_failed_one_before_it(any_rig, admin, relay):
    old = remind(any_rig, "Old")
    with relay.on(PermanentRelayError("550 No")):
        any_rig.drain(relay)
    assert any_rig.client.cancel(old)
    remind(any_rig, "New", priority="high")
    any_rig.drain(relay)
    record = any_rig.record(old)
    assert (record.state, record.attempts, record.last_error, record.priority) == ("sent", 1, None, "high")


@pytest.mark.parametrize("by", ["id", "filter", "suppression", "erasure", "id, after a move"])
def test_no_other_cancel_frees_the_key(any_rig, admin, relay, queue, by):
    her = f"{queue}@example.com"
    mail_id = any_rig.client.send(mail("Old", to=her), idempotency_key=KEY)
    if by == "id, after a move":
        any_rig.client.cancel(mail_id)
        remind(any_rig, "Moved")
    {
        "filter": lambda: admin.cancel_matching(to=her),
        "suppression": lambda: admin.suppress(her),
        "erasure": lambda: admin.erase(her),
    }.get(by, lambda: admin.cancel(mail_id))()
    any_rig.drain(relay)
    remind(any_rig, "New")
    any_rig.drain(relay)
    assert (relay.calls, any_rig.state(mail_id)) == ([], "cancelled")


def test_the_new_mails_linked_files_outlast_a_clean_up(any_rig, admin, relay, monkeypatch):
    monkeypatch.setenv("CLOUDMAIL_SECRET", SECRET)
    monkeypatch.setenv("CLOUDMAIL_PUBLIC_URL", "https://mail.example.com")
    with EmailClient(any_rig.url, queue=any_rig.queue, link_over=20_000) as client:
        assert client.cancel(client.send(large_mail(), idempotency_key=KEY))
        assert list(any_rig.store.contents.ids()) == []
        client.send(large_mail(), idempotency_key=KEY)
    admin.purge("30d")
    cleanup.try_to_clean_up(any_rig.store)
    assert any_rig.drain(relay).sent == 1


@pytest.mark.parametrize("store_kind", ["sqlite", "postgres"])
@pytest.mark.parametrize(("ending", "goes"), [("commit", "Moved"), ("rollback", "Old")])
def test_a_cancel_commits_with_the_caller(any_rig, relay, ending, goes):
    old = remind(any_rig, "Old")
    engine = create_engine(any_rig.url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.connect() as connection:
        assert any_rig.client.cancel(old, transaction=connection)
        remind(any_rig, "Moved", transaction=connection)
        getattr(connection, ending)()
    engine.dispose()
    any_rig.drain(relay)
    assert relay.subjects == [goes]


def test_azure_joins_no_transaction(azure_rig):
    with pytest.raises(ConfigurationError, match="needs a SQL store"):
        azure_rig.client.cancel(azure_rig.send(), transaction=object())
