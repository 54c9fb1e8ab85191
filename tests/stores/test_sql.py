"""Opening a SQL store, and what it does when its database is odd or away."""

import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from sqlalchemy import create_engine, make_url

from cloudmail import ConfigurationError, EmailClient, StoreError
from cloudmail.errors import UnreadableMailError
from cloudmail.payload.frames import FORMAT
from cloudmail.stores.sql import rows
from cloudmail.stores.tuning import Tuning
from tests.stores.rig import attachment, deliver, large_mail, mail, noise, opened
from tests.support.loopback import HOST, free_port
from tests.support.proxy import TcpProxy
from tests.support.waiting import wait_until


def shown(caught):
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("scheme", "tls"), [("postgres", "sslmode"), ("postgresql+asyncpg", "ssl"), ("postgresql+psycopg2", "sslmode")]
)
def test_a_postgres_url_works_as_hosts_and_applications_write_it(postgres, postgres_url, make_rig, scheme, tls):
    rig = make_rig(postgres_url.replace("postgresql", scheme, 1) + f"?{tls}=prefer")
    assert rig.state(rig.send()) == "pending"
    assert postgres.password not in repr(rig.client)


@pytest.mark.parametrize(
    ("store", "options", "advice"),
    [
        ("sqlite://", {}, "must name a file"),
        ("sqlite:///:memory:", {}, "must name a file"),
        ("sqlite://mail.db", {}, "must name a file"),
        ("postgresql://app:hunter2@host:port/app", {}, "check its port"),
        ("postgresql://app:p@hunter2@host/app", {}, "%-escape its password"),
        ("mysql://app:hunter2@host/app", {}, "must be sqlite"),
        ("sqlite:///mail.db", {"ledger": False}, "only for Azure"),
        ("sqlite:///mail.db", {"credential": object()}, "only for Azure Storage"),
    ],
)
def test_a_bad_setting_is_refused_with_the_fix_and_without_the_password(store, options, advice):
    with pytest.raises(ConfigurationError, match=advice) as caught:
        EmailClient(store, **options)
    assert "hunter2" not in shown(caught)


def test_a_sqlite_file_survives_a_power_cut_and_lets_readers_in(sqlite_url, make_rig):
    rig = make_rig(sqlite_url)
    assert (rig.execute("PRAGMA journal_mode"), rig.execute("PRAGMA synchronous")) == ([("wal",)], [(2,)])


def test_sqlites_log_shrinks_again_after_a_large_mail(make_rig, tmp_path):
    rig, log = make_rig(f"sqlite:///{tmp_path}/mail.db"), tmp_path / "mail.db-wal"
    rig.send(large_mail(12 * 2**20))
    assert log.stat().st_size > 12 * 2**20
    rig.send(mail())
    assert log.stat().st_size <= 8 * 2**20


def test_a_missing_folder_is_named(make_rig, tmp_path):
    with pytest.raises(StoreError, match="nowhere does not exist"):
        make_rig(f"sqlite:///{tmp_path}/nowhere/mail.db").send()


def test_a_sqlite_file_that_was_replaced_is_not_written_to_in_silence(sqlite_url, make_rig):
    old, new, file = make_rig(sqlite_url), make_rig(sqlite_url), Path(make_url(sqlite_url).database)
    old.send()
    for each in file.parent.glob(f"{file.name}*"):
        each.unlink()
    other = new.send()
    with pytest.raises(StoreError, match="replaced"):
        old.send()
    assert {new.state(each) for each in (old.send(), other)} == {"pending"}


def test_a_database_holds_any_subject_or_is_refused(postgres, make_rig):
    with postgres.database("SQL_ASCII") as url:
        rig = make_rig(url)
        assert rig.client.status(rig.send(mail(subject="Příliš 😀"))).subject == "Příliš 😀"
    with postgres.database("LATIN1") as url, pytest.raises(ConfigurationError, match=r"LATIN1.*UTF8"):
        make_rig(url).send()


def test_a_full_sqlite_file_refuses_a_mail_and_keeps_the_earlier_ones(sqlite_url, make_rig):
    rig = make_rig(sqlite_url)
    rig.send(large_mail())
    rig.execute("PRAGMA max_page_count=1")
    with pytest.raises(StoreError, match="full"):
        rig.send(large_mail(seed=1))
    assert [opened(lease) for lease in rig.due()] == [large_mail()]


def test_a_locked_sqlite_file_gives_a_store_error_within_ten_seconds(sqlite_url, make_rig):
    assert Tuning.sqlite_wait_for_threads + Tuning.sqlite_wait_for_processes < 10
    rig, other = make_rig(sqlite_url).tune(sqlite_wait_for_processes=0.05), make_rig(sqlite_url)
    with other.store._database.begin() as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="locked"):
            rig.send()
    assert rig.state(rig.send()) == "pending"


def test_clients_that_start_together_create_the_schema_once(sql_url, make_rig):
    rigs = [make_rig(sql_url) for _ in range(6)]
    with ThreadPoolExecutor(len(rigs)) as pool:
        ids = list(pool.map(lambda rig: rig.send(), rigs))
    assert (sorted(rigs[0].listed()), rigs[0].execute("SELECT * FROM cloudmail_schema")) == (sorted(ids), [(1,)])


def test_a_schema_from_a_later_release_is_refused(sql, make_rig):
    sql.execute("INSERT INTO cloudmail_schema VALUES (2)")
    with pytest.raises(ConfigurationError, match="upgrade cloudmail"):
        make_rig(sql.url).send()


def test_a_mail_in_a_later_format_is_left_for_a_newer_dispatcher(sql):
    sql.send()
    sql.execute(f"UPDATE cloudmail_outbox SET format = {FORMAT + 1}")
    mail_id = sql.send()
    assert ([lease.header.id for lease in sql.due()], sql.waiting()) == ([mail_id], 2)


def test_a_missing_payload_is_unreadable(sql):
    sql.send(large_mail())
    sql.execute("DELETE FROM cloudmail_payloads")
    with pytest.raises(UnreadableMailError, match="missing"):
        sql.take().load()


def test_a_payload_left_by_an_earlier_mail_with_the_same_key_is_replaced(sql):
    sql.send(large_mail(), idempotency_key="k")
    sql.execute("DELETE FROM cloudmail_outbox")
    sql.send(large_mail(seed=1), idempotency_key="k")
    assert opened(sql.take()) == large_mail(seed=1)


def test_an_error_does_not_quote_the_mail(postgres_url, make_rig):
    rig = make_rig(postgres_url)
    rig.execute("ALTER TABLE cloudmail_outbox ADD CHECK (subject = '')")
    secret = mail(subject="Your code is 123456")
    with pytest.raises(StoreError, match="CheckViolation") as caught:
        rig.send(secret)
    assert "123456" not in shown(caught)


def test_the_doctor_names_a_missing_privilege_and_the_documented_ones_suffice(postgres_url, make_rig, queue):
    owner, role = make_rig(postgres_url), queue.replace("-", "_")
    owner.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'hunter2'")
    rig = make_rig(make_url(postgres_url).set(username=role, password="hunter2").render_as_string(False))
    connect, insert, *others = rig.store.maintenance.checks()
    with pytest.raises(StoreError, match="GRANT SELECT ON cloudmail_schema"):
        connect.run()
    owner.execute(f"GRANT SELECT ON cloudmail_schema TO {role}")
    connect.run()
    with pytest.raises(StoreError, match="GRANT INSERT ON cloudmail_outbox"):
        insert.run()

    owner.execute(f"GRANT SELECT, INSERT ON cloudmail_outbox, cloudmail_payloads TO {role}")
    for message in (mail(), large_mail()):
        rig.send(message, idempotency_key="k")
    owner.execute(f"GRANT UPDATE, DELETE ON cloudmail_outbox, cloudmail_payloads TO {role}")
    with pytest.raises(StoreError, match="GRANT SELECT, INSERT, UPDATE, DELETE ON cloudmail_contents"):
        others[-1].run()
    owner.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}")
    for check in (insert, *others):
        check.run()
    deliver(rig.take())


def test_a_closed_port_gives_a_store_error_with_no_password(make_rig):
    rig = make_rig(f"postgresql://app:hunter2@{HOST}:{free_port()}/app")
    with pytest.raises(StoreError, match="refused") as caught:
        rig.send()
    assert "hunter2" not in shown(caught)


def test_a_silent_server_gives_a_store_error_within_ten_seconds(postgres_url, make_rig):
    """A send waits once for its pooled connection's ping, and once for a new connection."""
    assert 2 * Tuning.postgres_wait < 10
    with TcpProxy(postgres_url) as proxy:
        rig = make_rig(proxy.url).tune(postgres_wait=1)
        rig.send()
        proxy.go_dark()
        with pytest.raises(StoreError, match="timeout"):
            rig.send()
        proxy.heal()
        rig.send()
        assert rig.waiting() == 2


def test_postgres_hands_a_large_mail_over_as_bytes_and_not_as_hex(postgres_url, make_rig):
    message = large_mail(100_000)
    make_rig(postgres_url).send(message)
    with TcpProxy(postgres_url) as proxy:
        assert opened(make_rig(proxy.url).take()).attachments == message.attachments
        assert 100_000 < proxy.passed < 150_000


def test_a_lease_and_a_client_outlive_a_restart(private_postgres, make_rig):
    rig = make_rig(private_postgres.url())
    mail_id = rig.send(large_mail())
    lease = rig.take()
    private_postgres.stop()
    with pytest.raises(StoreError):
        deliver(lease)
    private_postgres.start()
    deliver(lease)
    assert rig.state(mail_id) == "sent"


def test_sizes_on_both_sides_of_a_row_arrive_whole_after_a_refusal(sql, smtp):
    sizes = range(Tuning.largest_inline - 800, Tuning.largest_inline + 1, 200)
    for size in sizes:
        sql.send(large_mail(size))
    assert 0 < len(sql.execute("SELECT id FROM cloudmail_payloads")) < len(sizes)
    with smtp.on("rcpt", "550 5.1.1 No"):
        assert sql.drain(smtp.url).failed == len(sizes)
    assert all(map(sql.store.records.retry, sql.failed_ids()))
    sql.drain(smtp.url)
    assert sorted(map(attachment, smtp.mails), key=len) == [noise(size) for size in sizes]
    assert sql.execute("SELECT id FROM cloudmail_payloads") == []


@pytest.mark.parametrize("own_engine", [False, True], ids=["url", "engine"])
def test_the_peek_names_the_priorities_with_mail_that_is_due(sql, make_rig, own_engine):
    sql.client.setup()
    engine = create_engine(sql.store._database.engine.url, pool_size=1, max_overflow=0)
    rig = make_rig(engine) if own_engine else sql
    assert rig.store.waiting.due_priorities() == []
    rig.send(priority="low"), rig.send(priority="high", send_at=timedelta(days=1)), make_rig(sql.url, "other").send()
    assert wait_until(rig.store.waiting.due_priorities) == ["low"]
    rig.take("low")
    assert rig.store.waiting.due_priorities() == []
    engine.dispose()


def test_a_sound_row_is_read_whole_and_not_salvaged_field_by_field(sql, monkeypatch):
    mail_id = sql.send()
    monkeypatch.delattr(rows, "_salvage")
    deliver(sql.take())
    assert sql.state(mail_id) == "sent"
