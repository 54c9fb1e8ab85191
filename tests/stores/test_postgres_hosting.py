"""PostgreSQL as it is really run: with standbys, TLS, tokens, a pooler, several schemas and Alembic."""

import asyncio
import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import psycopg
import pytest
from alembic.autogenerate import compare_metadata, produce_migrations
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import MetaData, create_engine, exc, make_url, text
from sqlalchemy.ext.asyncio import create_async_engine

from cloudmail import ConfigurationError, EmailAdmin, EmailClient, EmailDispatcher, StoreError
from cloudmail.sql import include_name
from cloudmail.stores.base import DocumentWrite
from cloudmail.stores.sql import schema
from tests.cli.programs import cloudmail, dispatch
from tests.golden.files import FIRST, restore_sql
from tests.stores.rig import large_mail, mail
from tests.support.postgres import server_programs
from tests.support.proxy import TcpProxy
from tests.support.waiting import wait_until


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def engine_for(url):
    return create_engine(make_url(url).set(drivername="postgresql+psycopg"))


@pytest.fixture
def pair(start_postgres):
    primary = start_postgres(local=True)
    with EmailClient(primary.url()) as client:
        client.setup()
    return primary, start_postgres(standby_of=primary)


@pytest.mark.parametrize("own_engine", [False, True], ids=["url", "engine"])
def test_senders_and_workers_leave_a_standby_by_themselves(pair, smtp, caplog, own_engine):
    primary, standby = pair
    with TcpProxy(standby.url()) as address:
        stores = [engine_for(address.url) if own_engine else address.url for _ in range(2)]
        with EmailClient(stores[0]) as client, EmailDispatcher(stores[1], smtp.url):
            for _ in range(2):
                with pytest.raises(StoreError, match="read-only"):
                    client.send(mail())
            wait_until(lambda: "read-only" in caplog.text)
            address.point_at(primary)
            client.send(mail())
            smtp.wait_for(1)


def test_a_url_with_both_servers_finds_the_primary_and_a_standby_still_serves_readers(pair):
    primary, standby = pair
    hosts = "&".join(f"host={server.host}:{server.port}" for server in (standby, primary))
    with EmailClient(f"postgresql://{primary.user}:{primary.password}@/postgres?{hosts}") as client:
        with pytest.raises(StoreError, match="read-only"):
            client.send(mail())
        mail_id = client.send(mail())
    with EmailClient(standby.url()) as reader:
        wait_until(lambda: reader.status(mail_id))


@pytest.mark.parametrize(
    "query", ["ssl=require", "ssl=require&prepared_statement_cache_size=0", "ssl=require&target_session_attrs=primary"]
)
def test_an_apps_own_asyncpg_url_serves_both(start_postgres, query):
    url = start_postgres(tls=True).url().replace("postgresql", "postgresql+asyncpg", 1) + f"?{query}"

    async def send_in_the_apps_transaction(client):
        engine = create_async_engine(url)
        async with engine.begin() as connection:
            mail_id = await client.send_async(mail(), transaction=connection)
        await engine.dispose()
        return mail_id

    with EmailClient(url) as client:
        client.setup()
        assert client.status(asyncio.run(send_in_the_apps_transaction(client))).state == "pending"
        with client._store._database.begin() as connection:
            assert connection.scalar(text("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"))


def test_asyncpgs_other_parameters_are_translated_or_left_out(postgres_url, make_rig):
    rig = make_rig(f"{postgres_url}?ssl=false&timeout=7&command_timeout=9&statement_cache_size=0")
    assert rig.state(rig.send()) == "pending"
    assert rig.store._database.engine.url.query == {"sslmode": "disable", "connect_timeout": "7"}


def test_entra_gives_each_new_connection_a_token_that_is_valid_then(postgres_url, managed_identity, make_rig, queue):
    role = queue.replace("-", "_")
    managed_identity.lifetime = 0
    execute(postgres_url, f"CREATE ROLE {role} LOGIN SUPERUSER")
    rig = make_rig(make_url(postgres_url)._replace(username=role, password=None).render_as_string() + "?auth=entra")
    for _ in range(2):
        managed_identity.rotate()
        execute(postgres_url, f"ALTER ROLE {role} PASSWORD '{managed_identity.token}'")
        assert rig.state(rig.send()) == "pending"
        rig.client.close()
    assert "resource=https://ossrdbms-aad.database.windows.net" in unquote(managed_identity.requests[0].path)


def test_entra_wants_tls_and_says_so_when_no_identity_gives_a_token(make_rig):
    assert make_rig("postgresql://app@db.example.com/app?auth=entra").store._database.engine.url.query == {
        "sslmode": "require"
    }
    with pytest.raises(StoreError, match="no Azure identity"):
        make_rig("postgresql://app@127.0.0.1:1/app?auth=entra").send()


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("app:hunter2@host/app?auth=entra", "no password"),
        ("app@host/app?auth=kerberos", "only be entra"),
        ("app@host/app?schema=a%22b", "one name"),
        ("app@host/app?schema=a&schema=b", "one name"),
    ],
)
def test_a_wrong_parameter_is_named(url, advice):
    with pytest.raises(ConfigurationError, match=advice):
        EmailClient(f"postgresql://{url}")


def valid_indexes(url):
    return {name for (name,) in execute(url, "SELECT indexrelid::regclass::text FROM pg_index WHERE indisvalid")}


def test_setup_through_a_pooler_leaves_every_index_and_no_lock(postgres_url, pooled_url, make_rig, smtp):
    def set_up(_):
        with EmailAdmin(pooled_url) as admin:
            admin.setup()
        return valid_indexes(postgres_url) >= {index.name for index in schema.outbox.indexes}

    restore_sql(postgres_url, FIRST)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(execute, [pooled_url] * 4, ["SELECT pg_sleep(0.1)"] * 4))  # It opens its connections on demand.
        assert all(pool.map(set_up, range(3)))
    here = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    assert execute(postgres_url, f"SELECT * FROM pg_locks WHERE locktype = 'advisory' AND {here}") == []
    rig = make_rig(pooled_url)
    rig.send(), rig.send(large_mail())
    assert rig.drain(smtp.url).sent == 2


def schemas_with_mail(url):
    schemas = execute(url, "SELECT schemaname FROM pg_tables WHERE tablename = 'cloudmail_outbox'")
    return {name: execute(url, f'SELECT count(*) FROM "{name}".cloudmail_outbox')[0][0] for (name,) in schemas}


@pytest.mark.parametrize("name", ["mail", "Our-Mail"])
def test_a_named_schema_holds_everything_and_the_callers_search_path_is_left_alone(postgres_url, make_rig, smtp, name):
    make_rig(postgres_url).client.setup()
    rig, engine = make_rig(f"{postgres_url}?schema={name}"), engine_for(postgres_url)
    rig.client.setup()
    with engine.begin() as connection:
        rig.send(large_mail(), transaction=connection)
        make_rig(postgres_url).send(transaction=connection)
        assert connection.scalar(text("SELECT current_schema()")) == "public"
    engine.dispose()
    rig.send()
    assert schemas_with_mail(postgres_url) == {"public": 1, name: 2}
    assert wait_until(rig.store.waiting.due_priorities) == ["normal"]
    assert (rig.drain(smtp.url).sent, rig.store.documents.put([DocumentWrite("key", "text", None)])) == (2, True)
    assert "warn" not in cloudmail("doctor", "--store", rig.url).stdout


def test_an_old_outbox_in_a_named_schema_is_migrated_there(postgres_url, make_rig):
    restore_sql(postgres_url, FIRST)
    execute(postgres_url, 'ALTER SCHEMA public RENAME TO "Mail"')
    rig = make_rig(f"{postgres_url}?schema=Mail")
    cloudmail("setup", "--store", rig.url)
    assert rig.store.documents.put([DocumentWrite("key", "text", None)])
    assert valid_indexes(postgres_url) >= {f'"Mail".{index.name}' for index in schema.outbox.indexes}


@pytest.fixture
def urls(postgres_url, queue):
    """Two roles that each own a schema of their name, and their URLs."""
    urls = {}
    for role in (f"app_{queue[-8:]}", f"worker_{queue[-8:]}"):
        execute(postgres_url, f"CREATE ROLE {role} LOGIN PASSWORD 'hunter2'; CREATE SCHEMA AUTHORIZATION {role}")
        urls[role] = make_url(postgres_url).set(username=role, password="hunter2").render_as_string(False)
    return urls


def test_a_second_role_gets_no_outbox_of_its_own_unasked(postgres_url, urls, make_rig):
    app, worker = urls
    make_rig(urls[worker]).client.setup()
    rig = make_rig(urls[app])
    for call in (rig.send, rig.client.setup):
        with pytest.raises(ConfigurationError, match=rf"schema {worker} has one.*\?schema="):
            call()
    assert "?schema=" in cloudmail("doctor", "--store", urls[app], code=1).stdout
    assert schemas_with_mail(postgres_url) == {worker: 0}


def test_two_roles_that_start_together_create_one_outbox(postgres_url, urls, make_rig):
    with ThreadPoolExecutor(2) as pool:
        sends = [pool.submit(make_rig(url).send) for url in urls.values()]
    assert {type(send.exception()) for send in sends} == {type(None), ConfigurationError}
    assert list(schemas_with_mail(postgres_url).values()) == [1]


def test_two_roles_with_an_outbox_each_are_warned(postgres_url, urls, make_rig, smtp, caplog):
    app, worker = urls
    caplog.set_level(logging.INFO, logger="cloudmail")
    with EmailDispatcher(urls[worker], smtp.url, retention=2):
        assert f"schema {worker} through" in caplog.records[0].getMessage()
        wait_until(lambda: schemas_with_mail(postgres_url))
        make_rig(f"{urls[app]}?schema={app}").client.setup()
        make_rig(urls[app]).send()
        wait_until(lambda: f"schema {worker}, and there is another in {app}" in caplog.text)

    first, second, *_ = dispatch("--drain", "--store", urls[worker], "--relay", smtp.url).stderr.splitlines()
    assert (f"schema {worker}" in first, f"another in {app}" in second) == (True, True)
    first, second, *_ = cloudmail("doctor", "--store", urls[app]).stdout.splitlines()
    assert (f"schema {app}" in first, second.startswith("warn"), "?schema=" in second) == (True, True, True)


def test_alembic_leaves_our_tables_alone_and_still_sees_the_apps(sql):
    sql.client.setup()
    sql.execute("CREATE TABLE cloudmail_fans (id INTEGER)")

    def dropped(**options):
        with sql.store._database.begin() as connection:
            changes = compare_metadata(MigrationContext.configure(connection, opts=options), MetaData())
        return {change[1].name for change in changes}

    assert "cloudmail_outbox" in dropped()
    assert dropped(include_name=include_name) == {"cloudmail_fans"}


@pytest.mark.parametrize("is_migrated", [False, True], ids=["new", "migrated"])
def test_alembic_without_include_name_fails_and_drops_nothing(postgres_url, make_rig, is_migrated):
    if is_migrated:
        restore_sql(postgres_url, FIRST)
    rig, engine = make_rig(postgres_url), engine_for(postgres_url)
    mail_id = rig.send()

    def upgrade():
        with engine.begin() as connection:
            context = MigrationContext.configure(connection)
            for change in produce_migrations(context, MetaData()).upgrade_ops.ops:
                for operation in getattr(change, "ops", [change]):
                    Operations(context).invoke(operation)

    with pytest.raises(exc.DBAPIError, match=r"view \w+include_name depends"):
        upgrade()
    engine.dispose()
    assert rig.state(mail_id) == "pending"
    for table in schema.metadata.tables:
        with pytest.raises(psycopg.errors.DependentObjectsStillExist):
            execute(postgres_url, f"DROP TABLE {table}")


def test_a_backup_is_restored_over_a_guarded_store(start_postgres, make_rig, tmp_path):
    rig = make_rig(start_postgres(local=True).url())
    kept, dump = rig.send(), tmp_path / "dump"
    subprocess.run([server_programs() / "pg_dump", "--format=custom", "--file", dump, rig.url], check=True)
    rig.send()
    subprocess.run([server_programs() / "pg_restore", "--clean", "--dbname", rig.url, dump], check=True)
    assert rig.listed() == [kept]
    with pytest.raises(psycopg.errors.DependentObjectsStillExist):
        execute(rig.url, "DROP TABLE cloudmail_outbox")


def test_django_migrates_flushes_and_clones_a_database_with_a_guarded_store(postgres_url, make_rig, tmp_path):
    rig, url = make_rig(postgres_url), make_url(postgres_url)
    mail_id = rig.send()
    rig.client.close()  # PostgreSQL clones only a database that nobody uses.
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": url.database, "HOST": url.host, "PORT": url.port}
    database |= {"USER": url.username, "PASSWORD": url.password, "TEST": {"TEMPLATE": url.database}}
    (tmp_path / "site_settings.py").write_text(
        f"SECRET_KEY = 'x'\nINSTALLED_APPS = ['django.contrib.contenttypes']\nDATABASES = {{'default': {database}}}\n"
    )
    (tmp_path / "test_site.py").write_text(
        "import django.test\nclass Flushed(django.test.TransactionTestCase):\n    def test_nothing(self): pass\n"
    )
    for command in ("migrate", "flush", "test"):
        subprocess.run([sys.executable, "-m", "django", command, "--no-input", "--settings=site_settings"], check=True)
    assert rig.state(mail_id) == "pending"


def test_the_guard_hinders_no_change_of_columns_and_is_put_back_by_setup(postgres_url, make_rig):
    make_rig(postgres_url).send()
    execute(postgres_url, "ALTER TABLE cloudmail_outbox ADD COLUMN later TEXT, ALTER COLUMN attempts TYPE BIGINT")
    execute(postgres_url, "TRUNCATE cloudmail_lookup")
    execute(postgres_url, "DROP VIEW cloudmail_keep_these_tables_see_include_name")
    make_rig(postgres_url).client.setup()
    with pytest.raises(psycopg.errors.DependentObjectsStillExist):
        execute(postgres_url, "DROP TABLE cloudmail_outbox")
    execute(postgres_url, f"DROP TABLE {', '.join(schema.metadata.tables)} CASCADE")
    assert execute(postgres_url, "SELECT relname FROM pg_class WHERE starts_with(relname, 'cloudmail')") == []
