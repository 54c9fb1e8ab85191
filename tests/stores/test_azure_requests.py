"""What the Azure store asks of the account, and what it creates there."""

import logging
from datetime import timedelta

import pytest

from cloudmail import ConfigurationError, EmailDispatcher, StoreError
from tests.stores.rig import DAY, deliver, fail, is_creation, large_mail, mail, opened
from tests.support.proxy import FORBIDDEN
from tests.support.web import Response


def test_a_send_is_one_request_and_its_message_never_expires(azure, azure_proxy, raw_queue):
    azure.send()
    assert [(call.service, call.method) for call in azure_proxy.calls] == [("queue", "POST")]
    assert raw_queue.peek_messages()[0].expires_on.year == 9999


def test_a_batch_of_new_mail_is_one_receive_and_a_transaction_each_for_index_and_ledger(azure, azure_proxy):
    azure.client.setup()
    azure.send()
    deliver(azure.take())
    azure.client.send_many([mail()] * 5)
    azure_proxy.calls.clear()
    assert len(azure.due()) == 5
    assert [call.service for call in azure_proxy.calls] == ["queue", "table", "table"]


def test_what_is_missing_is_created_on_first_use_with_no_other_call_to_the_account(azure, azure_proxy, queue, smtp):
    EmailDispatcher(azure.url, smtp.url, queue=queue)
    assert azure_proxy.calls == []
    azure.send(large_mail())
    created = [(call.service, call.path) for call in azure_proxy.calls if is_creation(call)]
    assert created == [("blob", f"/{queue}"), ("queue", f"/{queue}")]
    assert azure.drain(smtp.url).sent == 1
    assert all(
        call.path.startswith((f"/{queue}", "/cloudmail", "/$batch")) or is_creation(call) for call in azure_proxy.calls
    )


def test_a_missing_table_is_created_by_the_first_claim(azure, azure_proxy):
    missing = Response.of_json({"odata.error": {"code": "TableNotFound", "message": {"value": "No"}}}, 404)
    azure.send()
    azure_proxy.inject(missing, when=lambda call: call.service == "table" and call.method != "GET", times=1)
    azure.take()
    assert azure_proxy.count(path="/Tables") == 1


def test_nothing_is_created_where_all_exists(azure, azure_proxy, smtp):
    azure.client.setup()
    azure_proxy.calls.clear()
    azure.send(large_mail())
    assert azure.drain(smtp.url).sent == 1
    assert not any(map(is_creation, azure_proxy.calls))


def test_a_sender_that_may_not_create_its_queue_is_told_to_run_setup(azure, azure_proxy):
    azure_proxy.inject(FORBIDDEN, when=is_creation)
    with pytest.raises(StoreError, match=f"queue {azure.queue} is missing, so run `cloudmail setup`"):
        azure.send()


def test_a_worker_that_may_not_create_a_missing_queue_serves_the_others(azure, azure_proxy, direct, smtp, caplog):
    direct.store.resources.ledger.create()
    direct.send()
    azure_proxy.inject(FORBIDDEN, when=is_creation)
    assert azure.drain(smtp.url).sent == 1
    warnings = [record.message for record in caplog.records if record.levelno >= logging.WARNING]
    assert ["cloudmail setup" in warning for warning in warnings] == [True, True]

    assert azure.due("high") == []
    mail_id = direct.send(priority="high")
    assert azure.take("high").header.id == mail_id


def test_transaction_is_refused(azure, azure_proxy):
    with pytest.raises(ConfigurationError, match="transaction needs a SQL store"):
        azure.send(transaction=object())
    assert azure_proxy.calls == []


def test_a_schedule_of_forty_days_hops_and_counts_no_attempt(direct, monkeypatch):
    lane = direct.store.resources.queues["normal"]
    hide, hops = lane.hide, []

    def hide_and_skip_to_the_end(message_id, receipt, seconds, text):
        receipt = hide(message_id, receipt, seconds, text)
        assert lane.peek() == []
        hops.append(min(seconds, 7 * DAY))
        direct.skip_ahead(hops[-1])
        return hide(message_id, receipt, 0, None)

    monkeypatch.setattr(lane, "hide", hide_and_skip_to_the_end)
    mail_id = direct.send(large_mail(), send_at=timedelta(days=40))
    for _ in range(6):
        assert (direct.due(), direct.state(mail_id)) == ([], "pending")
    lease = direct.take()
    progress = lease.header.progress
    assert [round(hop / DAY) for hop in hops] == [7, 7, 7, 7, 7, 5]
    assert (progress.attempts, progress.crashes, progress.may_have_arrived, opened(lease)) == (
        0,
        0,
        False,
        large_mail(),
    )


def test_a_scan_has_the_newest_first_even_if_memory_should_not_hold_it(direct):
    ids = [direct.send(idempotency_key=str(number)) for number in range(8)]
    direct.due()
    assert direct.listed(is_waiting=True) == ids[::-1]
    direct.tune(azure_rows_in_memory=3)
    assert direct.listed(is_waiting=True) == ids[::-1]


def test_listings_and_purges_go_on_past_their_first_page(direct, leftovers):
    direct.tune(azure_purge_page=2)
    ids = direct.client.send_many([mail()] * 5)
    for lease in direct.due():
        fail(lease)
    assert sorted(direct.failed_ids()) == sorted(ids)
    direct.skip_ahead(9 * DAY)
    assert [purged.records for purged in direct.purge(failed=True) if purged.records] == [2, 2, 1]
    assert (direct.listed(), leftovers()) == ([], (0, []))
