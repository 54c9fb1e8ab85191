"""A row of the outbox that someone has edited affects that mail alone."""

import pytest

from cloudmail import MailState
from cloudmail.model.query import Query

ANYWHERE = [
    "id = '../../etc/x'",
    "attempts = -1",
    "attempts = 2147483647",
    "state = 'processing', crashes = 2147483647",
    "created_at = 1e300",
    "expires_at = -1",
    "size = -5",
    "outcomes = 'x'",
]
ON_SQLITE = [
    "attempts = 'many'",
    "created_at = '2026-01-01 12:00'",
    "send_at = 'tomorrow'",
    "size = 1.5",
    "outcomes = x'ff'",
    "outcomes = CAST(x'ff' AS TEXT)",
    "last_error = x'00'",
    "payload = 'text'",
]
ON_POSTGRES = ["created_at = 'NaN'", "send_at = 'Infinity'", "created_at = '-Infinity'"]
HARMLESS = ["recipients = 'ann@example.com'", "tags = '[1'", "refusals = 'x'", "state = 'hold'", "finished_at = 1e300"]


@pytest.mark.parametrize(
    ("sql_url", "change"),
    [
        *(("sqlite", change) for change in ANYWHERE + ON_SQLITE),
        *(("postgres", change) for change in ANYWHERE + ON_POSTGRES),
    ],
    indirect=["sql_url"],
)
def test_a_row_with_an_impossible_value_fails_with_the_reason_and_its_batch_flows_on(sql, smtp, caplog, change):
    sql.send()
    sql.execute(f"UPDATE cloudmail_outbox SET {change}")
    sql.send(), sql.send()
    assert (len(sql.listed()), sql.waiting()) == (3, 3)
    result = sql.drain(smtp.url)
    assert (result.sent, result.failed, sql.waiting()) == (2, 1, 0)
    [record] = sql.store.records.find(Query(state=MailState.FAILED))
    assert change.rpartition(", ")[2].split()[0] in record.last_error
    assert "unavailable" not in caplog.text


@pytest.mark.parametrize("change", HARMLESS)
def test_a_row_whose_record_was_spoiled_is_still_listed_and_sent(sql, smtp, change):
    mail_id = sql.send()
    sql.execute(f"UPDATE cloudmail_outbox SET {change}")
    assert sql.listed() == [mail_id]
    assert (sql.drain(smtp.url).sent, sql.state(mail_id)) == (1, "sent")
