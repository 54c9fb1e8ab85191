"""Azure with queue and blob alone."""

import pytest

from cloudmail import MailState
from cloudmail.errors import LeaseLostError
from cloudmail.model.query import Query
from tests.stores.rig import ANN, BOB, DAY, attachment, deliver, fail, lapse, large_mail, mail, noise, opened, tried
from tests.support.proxy import FORBIDDEN, LOSE_REPLY
from tests.support.waiting import wait_until


def test_mail_without_the_ledger_fails_and_is_listed_retried_and_purged_with_no_table(no_ledger, azure_proxy, smtp):
    azure_proxy.inject(FORBIDDEN, when=lambda call: call.service == "table")
    no_ledger.client.setup()
    small, large = no_ledger.send(), no_ledger.send(large_mail(tags={"kind": "large"}))
    with smtp.on("rcpt", "550 5.1.1 Žádný takový"):
        assert no_ledger.drain(smtp.url, table=False).failed == 2
    assert no_ledger.listed() == no_ledger.listed(state=MailState.FAILED) == [large, small]
    [record] = no_ledger.store.records.find(Query(tags={"kind": "large"}))
    assert (record.subject, "Žádný takový" in record.last_error) == ("Hello", True)

    assert [no_ledger.store.records.retry(large), no_ledger.store.records.retry(large)] == [True, False]
    no_ledger.skip_ahead(9 * DAY)
    assert sum(purged.blobs for purged in no_ledger.purge(failed=True)) == 1
    assert no_ledger.drain(smtp.url, table=False).sent == 1
    assert (attachment(smtp.mails[0]), no_ledger.listed()) == (noise(100_000), [])
    for check in no_ledger.store.maintenance.checks():
        check.run()
    assert azure_proxy.count(service="table") == 0


def test_without_the_ledger_a_lost_lease_leaves_the_blob_to_the_next_holder(no_ledger, leftovers):
    no_ledger.send(large_mail())
    lapse(stale := no_ledger.take())
    current = no_ledger.take()
    with pytest.raises(LeaseLostError):
        deliver(stale)
    assert opened(current) == large_mail()
    deliver(current)
    assert leftovers() == (0, [])


def test_without_the_ledger_a_delete_whose_reply_was_lost_still_cleans_up(no_ledger, azure_proxy, leftovers):
    no_ledger.send(large_mail())
    lease = no_ledger.take()
    azure_proxy.inject(LOSE_REPLY, when=lambda call: call.method == "DELETE", times=1)
    deliver(lease)
    assert leftovers() == (0, [])


def test_a_missing_blob_never_overwrites_the_failed_copy(no_ledger, azure_proxy):
    no_ledger.client.setup()
    azure_proxy.inject(LOSE_REPLY, when=lambda call: call.method == "POST", times=1)
    mail_id = no_ledger.send(large_mail())
    first, second = no_ledger.due()
    fail(first)
    fail(second, "its blob is missing")
    no_ledger.store.records.retry(mail_id)
    assert opened(no_ledger.take()) == large_mail()


def test_ledger_mail_stays_queued_while_the_table_is_out_of_reach(azure, no_ledger, azure_proxy):
    tracked, untracked = azure.send(), no_ledger.send()
    with azure_proxy.inject(FORBIDDEN, when=lambda call: call.service == "table"):
        batch = azure.store.waiting.receive("normal", 32, 600)
    assert ([lease.header.id for lease in batch.leases], "table" in str(batch.error)) == ([untracked], True)
    [lease] = wait_until(azure.due)
    assert (lease.header.id, lease.header.progress.crashes) == (tracked, 0)


def test_a_late_acceptance_erases_the_failed_copy(no_ledger, leftovers):
    no_ledger.send()
    lease = no_ledger.take()
    fail(lease, "the relay did not answer")
    deliver(lease)
    assert leftovers() == (0, [])


def test_a_mail_remembers_who_has_had_it(no_ledger):
    mail_id = no_ledger.send(mail(to=[ANN, BOB]))
    lease = no_ledger.take()
    lease.release(tried(lease, "sp"), 0)
    fail(no_ledger.take())
    no_ledger.store.records.retry(mail_id)
    assert no_ledger.take().header.progress.outcomes == "sp"
