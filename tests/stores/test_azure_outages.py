"""An Azure account that is busy, silent or not there."""

import itertools
import traceback
from base64 import b64encode
from urllib.parse import unquote

import pytest

from cloudmail import MailState, StoreError
from cloudmail.errors import LeaseLostError
from cloudmail.stores.tuning import Tuning
from tests.stores.rig import DAY, deliver, fail, large_mail, mail, opened
from tests.support.proxy import BUSY, DARK, LOSE_REPLY
from tests.support.script import delay
from tests.support.waiting import wait_until
from tests.support.web import Response

LONGEST_SEND = Tuning.azure_retry_for + Tuning.azure_timeout


@pytest.fixture
def impatient(azure):
    azure.tune(azure_retry_for=0.1)


def test_a_busy_account_is_asked_again(azure, azure_proxy):
    azure_proxy.inject(BUSY, times=2)
    azure.send()
    assert azure.waiting() == 1


def test_the_blob_stays_after_a_put_whose_outcome_is_unknown(azure, azure_proxy, impatient):
    azure.client.setup()
    with azure_proxy.inject(LOSE_REPLY, when=lambda call: call.service == "queue"), pytest.raises(StoreError):
        azure.send(large_mail())
    assert [opened(lease) for lease in azure.due()] == [large_mail()]


def test_an_update_whose_reply_was_lost_loses_the_lease_and_not_the_mail(azure, azure_proxy):
    azure.send()
    lease = azure.take()
    with azure_proxy.inject(LOSE_REPLY, times=1), pytest.raises(LeaseLostError):
        lease.renew(0)
    assert opened(azure.take()) == mail()


WEB_PAGE = Response(200, b"<html><body>Welcome</body></html>", {"Content-Type": "text/html"})
ODD_SUCCESS = Response(201, b"<Welcome/>", {"Content-Type": "application/xml"})


@pytest.mark.parametrize("fault", ["closed", DARK, BUSY, WEB_PAGE], ids=["closed", "dark", "busy", "web page"])
def test_storage_that_does_not_serve_gives_a_store_error_with_no_secret(azure, azure_proxy, impatient, fault):
    azure.tune(azure_timeout=0.1)
    azure_proxy.stop() if fault == "closed" else azure_proxy.inject(fault)
    mail_id = "0" * 32
    for call in (
        azure.send,
        lambda: azure.send(large_mail()),
        lambda: azure.client.cancel(mail_id),
        azure.client.setup,
    ):
        with pytest.raises(StoreError, match="could not") as caught:
            call()
        assert azure_proxy.account.key not in "".join(traceback.format_exception(caught.value))


def test_an_answer_that_the_sdk_cannot_read_gives_a_store_error(azure, azure_proxy, impatient):
    azure_proxy.inject(ODD_SUCCESS)
    with pytest.raises(StoreError, match="could not add to queue"):
        azure.send()


def test_send_gives_up_within_ten_seconds(azure, azure_proxy, impatient):
    """No request starts after the time for retries, none outlasts the time-out, and the SDK adds none of its own."""
    assert LONGEST_SEND < 10
    azure.tune(azure_timeout=0.2)
    azure_proxy.inject(DARK)
    for message in (mail(), large_mail()):
        with pytest.raises(StoreError, match="timed out"):
            azure.send(message)
    wait_until(lambda: len(azure_proxy.calls) >= 2)
    assert sorted(call.service for call in azure_proxy.calls) == ["blob", "queue"]


@pytest.mark.parametrize("size", [10, 2**20 + 1], ids=["inline", "in blocks"])
def test_a_mail_lives_its_whole_life_although_every_request_is_made_twice(azure, azure_proxy, leftovers, size):
    def every_other_but_a_receive(call):
        return (call.service, call.method) != ("queue", "GET") and next(turns)

    turns = itertools.cycle([True, False])
    azure_proxy.inject(LOSE_REPLY, when=every_other_but_a_receive)
    mail_id = azure.send(large_mail(size))
    [lease] = azure.due()
    fail(lease)
    assert azure.store.records.retry(mail_id)
    [lease] = azure.due()
    is_whole = opened(lease) == large_mail(size)
    deliver(lease)
    assert (is_whole, azure.state(mail_id), leftovers()) == (True, "sent", (0, []))


def test_a_failure_that_is_written_again_after_its_retry_was_sent_leaves_no_copy(azure, leftovers):
    mail_id = azure.send()
    lease = azure.take()
    fail(lease)
    azure.store.records.retry(mail_id)
    deliver(azure.take())
    fail(lease)
    assert (azure.state(mail_id), leftovers()) == ("sent", (0, []))


def test_a_listing_waits_for_a_slow_empty_page_and_follows_its_token(azure, azure_proxy):
    azure.tune(azure_timeout=0.5)
    mail_id = azure.send()
    deliver(azure.take())
    start = {"PartitionKey": azure.queue, "RowKey": "0"}
    token = {f"x-ms-continuation-Next{name}": b64encode(key.encode()).decode() for name, key in start.items()}
    is_first_page = lambda call: "$filter" in unquote(call.query) and "NextRowKey" not in call.query  # noqa: E731
    azure_proxy.inject(delay(1, Response.of_json({"value": []}, headers=token)), when=is_first_page)
    azure_proxy.inject(delay(1), when=lambda call: "comp=list" in call.query)
    assert azure.listed(state=MailState.SENT, limit=None) == [mail_id]


def test_a_purge_whose_reply_was_lost_counts_its_records_and_takes_them_out_of_the_index(azure, azure_proxy, azurite):
    azure.send()
    deliver(azure.take())
    azure.skip_ahead(9 * DAY)
    with azure_proxy.inject(LOSE_REPLY, when=lambda call: call.path.endswith("$batch"), times=1):
        purged = azure.purge()
    with azurite.tables() as service:
        index = service.get_table_client("cloudmail").query_entities(f"PartitionKey eq '_index:{azure.queue}'")
        terms = [row for row in index if row["RowKey"].startswith("term:")]
    assert (sum(each.records for each in purged), terms) == (1, [])


NOT_AZURES_404 = Response(404, b"<html><body>No such route</body></html>", {"Content-Type": "text/html"})


def test_a_gateways_404_does_not_pass_for_a_missing_blob(azure, azure_proxy):
    mail_id = azure.send(large_mail())
    with azure_proxy.inject(NOT_AZURES_404, when=lambda call: call.service == "blob"), pytest.raises(StoreError):
        azure.due()
    lease = wait_until(azure.due)[0]
    with azure_proxy.inject(NOT_AZURES_404), pytest.raises(StoreError):
        lease.load()
    assert (opened(lease), len(azure.client.status(mail_id).recipients)) == (
        large_mail(),
        len(lease.header.progress.outcomes),
    )


@pytest.mark.parametrize("service", ["queue", "blob"])
def test_a_gateways_404_does_not_pass_for_a_deletion(azure, azure_proxy, leftovers, service):
    azure.send(large_mail())
    lease = azure.take()
    with azure_proxy.inject(NOT_AZURES_404, when=lambda call: call.service == service), pytest.raises(StoreError):
        deliver(lease)
    deliver(lease)
    assert leftovers() == (0, [])
