"""Upgrading an outbox that an earlier release made, while that release may still be using it."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from sqlalchemy import create_engine, inspect, make_url

from cloudmail import ConfigurationError
from cloudmail.errors import MigrationError
from cloudmail.model.progress import Refusals
from cloudmail.stores.base import DocumentWrite
from cloudmail.stores.sql import database, migrations, schema
from tests.cli.programs import cloudmail
from tests.golden.files import FIRST, FOLDERS, restore_sql
from tests.stores.rig import deliver, large_mail, tried
from tests.support.waiting import wait_until

REFUSALS = Refusals(1.5, 2.5, uncounted=3, unanswered=4)
on_postgres = pytest.mark.parametrize("sql_url", ["postgres"], indirect=True)


@pytest.fixture
def old(sql_url, make_rig):
    """The store as the first release made it."""
    restore_sql(sql_url, FIRST)
    return make_rig(sql_url)


@pytest.fixture
def role(sql_url, queue):
    """A new role, and the URL with which it logs in."""
    name = f"Role {queue} %s"
    with psycopg.connect(sql_url) as connection:
        connection.execute(f"CREATE ROLE \"{name}\" LOGIN PASSWORD 'hunter2'")
    return f'"{name}"', make_url(sql_url).set(username=name, password="hunter2").render_as_string(False)


def execute(url, statement):
    with psycopg.connect(url) as connection:
        connection.execute(statement)


def shape(rig):
    """Every table with its columns, keys and indexes, and the versions on record."""
    with rig.store._database.begin() as connection:
        found = inspect(connection)
        tables = {
            name: (
                [{**column, "type": repr(column["type"])} for column in found.get_columns(name)],
                found.get_pk_constraint(name),
            )
            for name in found.get_table_names()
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
    for table in schema.metadata.tables:
        sql.execute(f"DROP TABLE {table}")
    restore_sql(sql.url, folder)
    migrated = make_rig(sql.url)
    for _ in range(2):
        migrated.client.setup()
        assert shape(migrated) == fresh


def test_setups_that_start_together_migrate_once(old, make_rig):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rig: rig.store.setup(), [make_rig(old.url) for _ in range(4)]))
    assert len(old.execute("SELECT * FROM cloudmail_migrations")) == len(migrations.MIGRATIONS)


def test_only_setup_migrates_and_all_that_was_released_works_without_it(old, smtp):
    engine = create_engine(old.store._database.engine.url)
    with engine.begin() as connection:
        joined = old.send(large_mail(), transaction=connection)
    engine.dispose()
    cancelled, retried = old.send(), old.send()
    assert old.client.cancel(cancelled)
    with smtp.on("rcpt", "550 5.1.1 Unknown"):
        assert old.drain(smtp.url).failed == 2
    assert [old.store.retry(each) for each in (joined, retried)] == [True, True]
    assert old.drain(smtp.url).sent == 2
    for check in old.store.checks():
        check.run()
    with pytest.raises(ConfigurationError, match="cloudmail setup"):
        old.store.documents.get("key")
    with old.store._database.begin() as connection:
        assert len(inspect(connection).get_table_names()) == 3


def test_a_running_worker_remembers_refusals_until_it_notices_the_migration(old, make_rig, monkeypatch):
    monkeypatch.setattr(database, "_RECHECK_MIGRATIONS_AFTER", 0)
    old.send()
    lease = old.take()
    lease.release(tried(lease, "p", refusals=REFUSALS), 0)
    cloudmail("setup", "--store", old.url)
    lease = old.take()
    assert lease.header.progress.refusals == REFUSALS
    lease.release(lease.header.progress, 0)
    assert make_rig(old.url).take().header.progress.refusals == REFUSALS
    assert old.store.documents.put([DocumentWrite("key", "text", None)])


@on_postgres
def test_new_tables_get_the_grants_of_the_outbox(old, make_rig, role):
    name, url = role
    execute(old.url, f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {name}")
    old.client.setup()
    worker = make_rig(url)
    assert worker.store.documents.put([DocumentWrite("key", "text", None)])
    worker.store.setup()  # With nothing left to do, it needs no right to create.


@on_postgres
def test_setup_makes_up_for_grants_that_name_only_the_first_releases_tables(sql, make_rig, role, monkeypatch):
    monkeypatch.setattr(database, "_RECHECK_MIGRATIONS_AFTER", 0)
    name, url = role
    sql.client.setup()
    execute(sql.url, f"GRANT ALL ON cloudmail_outbox, cloudmail_payloads, cloudmail_schema TO {name}")
    worker = make_rig(url)
    worker.send()
    deliver(worker.take())
    with pytest.raises(ConfigurationError, match="cloudmail setup"):
        worker.store.documents.get("key")
    sql.client.setup()
    assert worker.store.documents.put([DocumentWrite("key", "text", None)])


@on_postgres
def test_an_app_that_may_not_migrate_still_starts_and_the_command_says_so(old, make_rig, role, caplog):
    name, url = role
    execute(old.url, f"GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA public TO {name}")
    app = make_rig(url)
    app.client.setup()
    assert "run `cloudmail setup` as the tables' owner" in caplog.text
    assert app.state(app.send()) == "pending"
    assert "not upgraded" in cloudmail("setup", "--store", url, code=1).stderr


@on_postgres
def test_new_tables_go_into_the_schema_of_the_outbox(old):
    execute(old.url, "CREATE SCHEMA postgres")  # The default search path now prefers it.
    old.client.setup()
    assert old.execute("SELECT DISTINCT schemaname FROM pg_tables WHERE starts_with(tablename, 'cloudmail')") == [
        ("public",)
    ]


@on_postgres
def test_a_migration_that_waits_for_a_long_transaction_lets_senders_through(old, make_rig, monkeypatch):
    monkeypatch.setattr(database, "_BETWEEN_MIGRATION_TRIES", 0.1)
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND mode = 'AccessExclusiveLock'"
    with psycopg.connect(old.url) as long_transaction, ThreadPoolExecutor(1) as pool:
        long_transaction.execute("SELECT count(*) FROM cloudmail_outbox")
        setup = pool.submit(make_rig(old.url).store.setup)
        wait_until(lambda: old.execute(waiting))
        assert old.state(old.send()) == "pending"
        with pytest.raises(MigrationError, match="long transaction"):
            setup.result()
    old.store.setup()
    assert old.store.documents.get("key") is None
