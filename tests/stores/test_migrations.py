"""Upgrading an outbox that an earlier release made, while that release's senders may still be using it."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import NullPool, create_engine, inspect, make_url, text

from cloudmail import ConfigurationError, EmailAdmin, EmailDispatcher, StoreError
from cloudmail.stores.base import DocumentWrite
from cloudmail.stores.sql import migrations, schema
from tests.cli.programs import cloudmail
from tests.console.visitor import PAGES, Visitor
from tests.golden.files import FIRST, FOLDERS, GOLDEN, restore_sql
from tests.stores.rig import ANN, large_mail, mail
from tests.support.waiting import wait_until

RELEASED = [FIRST, GOLDEN / "format-2-schema-1-migration-6"]
INDEXES = {index.name for index in schema.outbox.indexes}
on_postgres = pytest.mark.parametrize("sql_url", ["postgres"], indirect=True)
of_each_release = pytest.mark.parametrize("old", RELEASED, indirect=True, ids=lambda folder: folder.name)


@pytest.fixture
def old(request, sql_url, make_rig):
    """The store as a release made it, by default the first."""
    restore_sql(sql_url, getattr(request, "param", FIRST))
    return make_rig(sql_url)


@pytest.fixture
def role(sql_url, queue):
    """A new role, and the URL with which it logs in."""
    name = f"Role {queue} %s"
    with psycopg.connect(sql_url) as connection:
        connection.execute(f"CREATE ROLE \"{name}\" LOGIN PASSWORD 'hunter2'")
    return f'"{name}"', make_url(sql_url).set(username=name, password="hunter2").render_as_string(False)


def engine_for(url):
    return create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)


def execute(url, statement):
    with engine_for(url).begin() as connection:
        result = connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
        return result.all() if result.returns_rows else None


def is_migrated(url):
    return {column["name"] for column in inspect(engine_for(url)).get_columns("cloudmail_outbox")} == {
        column.name for column in schema.outbox.c
    }


def indexes(url):
    valid = "SELECT indexrelid::regclass::text FROM pg_index WHERE indisvalid"
    found = execute(url, "SELECT name FROM sqlite_master" if url.startswith("sqlite") else valid)
    return INDEXES & {name for (name,) in found}


def drop_all(url):
    for table in schema.metadata.tables:
        execute(url, f"DROP TABLE {table}" + ("" if url.startswith("sqlite") else " CASCADE"))


def set_up(url):
    with EmailAdmin(url) as admin:
        admin.setup()


def shape(rig):
    """Every table with its columns, keys and indexes, and the versions on record."""
    with rig.store._database.begin() as connection:
        found = inspect(connection)
        tables = {
            name: (
                [{**column, "type": repr(column["type"])} for column in found.get_columns(name)],
                found.get_pk_constraint(name),
            )
            for name in found.get_table_names() + found.get_view_names()
        }
    is_sqlite = rig.url.startswith("sqlite")
    indexes = "SELECT sql FROM sqlite_master WHERE type = 'index' AND sql NOT NULL"
    indexes = indexes if is_sqlite else "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'"
    queries = (indexes, "SELECT * FROM cloudmail_schema", "SELECT * FROM cloudmail_migrations")
    return tables, [sorted(rig.execute(query)) for query in queries]


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_migrated_store_equals_a_fresh_one(sql, make_rig, folder):
    fresh = shape(sql)
    assert fresh[1][1:] == [[(1,)], [(each.number, each.name) for each in migrations.MIGRATIONS]]
    drop_all(sql.url)
    restore_sql(sql.url, folder)
    for _ in range(2):
        set_up(sql.url)
        assert shape(make_rig(sql.url)) == fresh


def test_setups_that_start_together_migrate_and_index_once(old):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(set_up, [old.url] * 4))
    assert len(old.execute("SELECT * FROM cloudmail_migrations")) == len(migrations.MIGRATIONS)
    assert indexes(old.url) == INDEXES


def test_senders_that_start_together_migrate_once_and_leave_the_indexes_to_others(old, make_rig):
    rigs = [make_rig(old.url) for _ in range(4)]
    with ThreadPoolExecutor(len(rigs)) as pool:
        ids = list(pool.map(lambda rig: rig.send(), rigs))
    old.client.setup()
    assert indexes(old.url) < INDEXES
    assert sorted(old.listed(to=ANN)) == sorted(ids)
    assert old.client.cancel(ids[0])
    assert [record.id for record in EmailAdmin(old.url, queue=old.queue).records(state="cancelled")] == ids[:1]


def test_a_worker_migrates_as_it_starts_and_builds_the_indexes(old, smtp):
    with EmailDispatcher(old.url, smtp.url, queue=old.queue):
        wait_until(lambda: is_migrated(old.url) and indexes(old.url) == INDEXES)


def test_a_program_migrates_an_old_backup_that_is_restored_under_it(sql):
    sql.send()
    drop_all(sql.url)
    restore_sql(sql.url, FIRST)
    with pytest.raises(StoreError):
        sql.send()
    assert sql.state(sql.send()) == "pending"


@of_each_release
def test_nothing_migrates_inside_a_callers_transaction_which_stays_usable(old):
    execute(old.url, "CREATE TABLE users (name text)")
    with engine_for(old.url).connect() as connection:
        connection.execute(text("INSERT INTO users VALUES ('ann')"))
        with pytest.raises(ConfigurationError, match=r"earlier release.*`cloudmail setup`"):
            old.send(transaction=connection)
        connection.commit()
        assert (execute(old.url, "SELECT * FROM users"), is_migrated(old.url)) == ([("ann",)], False)
        old.client.setup()
        mail_id = old.send(transaction=connection)
        connection.commit()
    assert old.state(mail_id) == "pending"


def test_the_doctor_names_setup_and_migrates_nothing(old):
    assert "earlier release: run `cloudmail setup`" in cloudmail("doctor", "--store", old.url, code=1).stdout
    assert not is_migrated(old.url)


def test_a_read_only_console_names_setup_and_migrates_nothing(old):
    visitor = Visitor.of(old, read_only=True)
    for page in PAGES:
        assert "cloudmail setup" in visitor.get(page).text()
    assert not is_migrated(old.url)
    assert Visitor.of(old).get("/mail").status == 200
    assert visitor.get("/mail").status == 200


def test_a_read_only_console_creates_no_outbox(sql):
    execute(sql.url, "CREATE TABLE users (name text)")
    assert "cloudmail setup" in Visitor.of(sql, read_only=True).get("/mail").text()
    assert inspect(engine_for(sql.url)).get_table_names() == ["users"]


def test_a_table_that_was_lost_is_an_error_and_is_never_made_anew(sql, make_rig):
    sql.client.setup()
    execute(sql.url, "ALTER TABLE cloudmail_documents RENAME TO elsewhere")
    for rig in (sql, sql, make_rig(sql.url)):
        with pytest.raises(StoreError, match="cloudmail_documents"):
            rig.store.documents.get("key")
    with pytest.raises(ConfigurationError, match="lost cloudmail_documents: restore"):
        set_up(sql.url)
    assert sql.send()


def test_a_worker_keeps_trying_while_the_store_is_locked(old, smtp, caplog):
    """The released mail that is due would go at once."""
    is_file = old.url.startswith("sqlite")
    with closing(sqlite3.connect(make_url(old.url).database) if is_file else psycopg.connect(old.url)) as holder:
        if is_file:
            holder.execute("PRAGMA journal_mode=WAL")
        holder.execute("BEGIN IMMEDIATE" if is_file else "SELECT count(*) FROM cloudmail_outbox")
        with EmailDispatcher(old.url, smtp.url, queue="golden"):
            wait_until(lambda: "the store is unavailable" in caplog.text, 60)
            assert (is_migrated(old.url), smtp.mails) == (False, [])
            holder.rollback()
            wait_until(lambda: smtp.mails, 60)


@on_postgres
def test_a_migration_that_waits_for_a_long_transaction_lets_other_writers_through(old):
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND mode = 'AccessExclusiveLock'"
    with ThreadPoolExecutor(1) as pool, psycopg.connect(old.url) as long_transaction:
        long_transaction.execute("SELECT count(*) FROM cloudmail_outbox")
        send = pool.submit(old.send)
        wait_until(lambda: execute(old.url, waiting))
        execute(old.url, "UPDATE cloudmail_outbox SET attempts = 0")
        with pytest.raises(StoreError, match="long transaction"):
            send.result()
    assert old.state(old.send()) == "pending"


@on_postgres
def test_mail_flows_and_is_found_while_a_worker_waits_to_build_an_index(old, smtp):
    old.client.setup()
    with psycopg.connect(old.url) as report, EmailDispatcher(old.url, smtp.url, queue=old.queue):
        report.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        report.execute("SELECT 1")  # A concurrent build waits for every older snapshot.
        wait_until(lambda: execute(old.url, "SELECT 1 FROM pg_index WHERE NOT indisvalid"))
        mail_id = old.send()
        smtp.wait_for(1)
        wait_until(lambda: execute(old.url, f"SELECT 1 FROM cloudmail_lookup WHERE id = '{mail_id}'"))
        assert old.listed(to=ANN) == [mail_id]
        report.rollback()
        wait_until(lambda: indexes(old.url) == INDEXES)


@on_postgres
def test_setup_makes_an_index_again_whose_build_was_cut_short(old):
    with pytest.raises(psycopg.errors.UniqueViolation), psycopg.connect(old.url, autocommit=True) as connection:
        connection.execute("CREATE UNIQUE INDEX CONCURRENTLY cloudmail_outbox_unsent ON cloudmail_outbox (queue)")
    set_up(old.url)
    assert indexes(old.url) == INDEXES


@on_postgres
def test_new_tables_get_the_grants_of_the_outbox(old, make_rig, role):
    name, url = role
    execute(old.url, f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {name}")
    old.send()
    assert make_rig(url).store.documents.put([DocumentWrite("key", "text", None)])
    with pytest.raises(ConfigurationError, match="`cloudmail setup` as the tables' owner"):
        set_up(url)  # The indexes are missing.
    set_up(old.url)
    set_up(url)  # With nothing left to do, it needs no right to create.


@on_postgres
def test_a_forbidden_table_is_an_error_until_setup_copies_the_outboxs_grants(sql, make_rig, role):
    name, url = role
    sql.client.setup()
    execute(sql.url, f"GRANT ALL ON cloudmail_outbox, cloudmail_payloads, cloudmail_schema TO {name}")
    worker = make_rig(url)
    worker.client.setup()
    worker.send()
    with pytest.raises(StoreError, match="permission denied"):
        worker.store.documents.get("key")
    sql.client.setup()
    assert worker.store.documents.put([DocumentWrite("key", "text", None)])


@on_postgres
@of_each_release
def test_a_sender_that_may_not_migrate_names_setup_and_then_works_with_the_grants_that_it_had(old, make_rig, role):
    name, url = role
    execute(old.url, f"GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA public TO {name}")
    execute(old.url, f"GRANT DELETE ON cloudmail_payloads TO {name}")
    app = make_rig(url)
    for call in (app.send, app.client.setup):
        with pytest.raises(ConfigurationError, match="`cloudmail setup` as their owner"):
            call()
    set_up(old.url)
    app.client.setup()
    with engine_for(url).begin() as connection:
        ids = [app.send(make(), transaction=each) for make in (mail, large_mail) for each in (None, connection)]
    ids += [app.send(large_mail(), idempotency_key="k") for _ in range(2)]
    assert {app.state(each) for each in ids} == {"pending"}


@on_postgres
def test_a_role_that_may_not_create_the_outbox_names_setup(sql_url, make_rig, role):
    execute(sql_url, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    with pytest.raises(ConfigurationError, match="`cloudmail setup`"):
        make_rig(role[1]).send()


@on_postgres
def test_a_worker_that_may_not_migrate_sends_nothing_until_setup_has_run(old, smtp, role, caplog):
    name, url = role
    execute(old.url, f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {name}")
    with EmailDispatcher(url, smtp.url, queue="golden"):
        wait_until(lambda: "`cloudmail setup` as their owner" in caplog.text)
        assert smtp.mails == []
        set_up(old.url)
        wait_until(lambda: smtp.mails, 60)


@on_postgres
def test_new_tables_go_into_the_schema_of_the_outbox(old):
    execute(old.url, "CREATE SCHEMA postgres")  # The default search path now prefers it.
    set_up(old.url)
    places = "SELECT DISTINCT relnamespace::regnamespace::text FROM pg_class WHERE starts_with(relname, 'cloudmail')"
    assert execute(old.url, places) == [("public",)]
