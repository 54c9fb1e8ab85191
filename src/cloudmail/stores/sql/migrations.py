"""Numbered changes that bring an existing outbox up to `schema.py`.

Released programs go on using a migrated store, so a migration only adds: tables, nullable columns and indexes.
Each is written out and never edited. A test shows that together they give what a new store gets.
"""

from dataclasses import dataclass

from sqlalchemy import Connection, func, insert, select, text

from cloudmail.stores.sql.catalog import has_table, outbox_schema, qualified
from cloudmail.stores.sql.schema import metadata, migrations, outbox, payloads, schema_version


@dataclass(frozen=True)
class Migration:
    number: int
    name: str
    statement: str
    """`{schema}` stands for the outbox's schema and a dot, and `{bytewise}` for a collation that sorts by byte.

    The other names stand for types that the databases spell differently. Semicolons part several statements.
    """


MIGRATIONS = (
    Migration(
        1,
        "documents",
        'CREATE TABLE {schema}cloudmail_documents ("key" TEXT {bytewise} NOT NULL, version TEXT NOT NULL,'
        ' value TEXT NOT NULL, PRIMARY KEY ("key"))',
    ),
    Migration(2, "refusals", "ALTER TABLE {schema}cloudmail_outbox ADD COLUMN refusals TEXT"),
    Migration(
        3,
        "record details",
        "ALTER TABLE {schema}cloudmail_outbox ADD COLUMN relay TEXT;"
        "ALTER TABLE {schema}cloudmail_outbox ADD COLUMN retried_at {double};"
        "ALTER TABLE {schema}cloudmail_outbox ADD COLUMN sender TEXT;"
        "ALTER TABLE {schema}cloudmail_outbox ADD COLUMN template TEXT",
    ),
    Migration(
        4,
        "lookup",
        "ALTER TABLE {schema}cloudmail_outbox ADD COLUMN is_indexed BOOLEAN;"
        "CREATE TABLE {schema}cloudmail_lookup (term BIGINT NOT NULL, created_at {double} NOT NULL, id TEXT NOT NULL,"
        " PRIMARY KEY (term, created_at, id)) {without_rowid}",
    ),
    Migration(
        5,
        "contents",
        "CREATE TABLE {schema}cloudmail_contents (queue TEXT NOT NULL, id TEXT NOT NULL, expires_at {double} NOT NULL,"
        " size BIGINT NOT NULL, payload {bytes} NOT NULL, PRIMARY KEY (queue, id));"
        "CREATE INDEX cloudmail_contents_expiry ON {schema}cloudmail_contents (queue, expires_at)",
    ),
    Migration(
        6,
        "campaigns",
        "ALTER TABLE {schema}cloudmail_outbox ADD COLUMN campaign TEXT;"
        "ALTER TABLE {schema}cloudmail_outbox ADD COLUMN batch TEXT",
    ),
    Migration(
        7,
        "marks",
        "ALTER TABLE {schema}cloudmail_outbox ADD COLUMN only_held BOOLEAN;"
        "ALTER TABLE {schema}cloudmail_outbox ADD COLUMN stored_at {double};"
        "ALTER TABLE {schema}cloudmail_outbox ADD COLUMN is_key_free BOOLEAN",
    ),
)
LATEST = MIGRATIONS[-1].number

_SPELLINGS = {
    "postgresql": {"bytewise": 'COLLATE "C"', "double": "DOUBLE PRECISION", "bytes": "BYTEA", "without_rowid": ""},
    "sqlite": {"bytewise": "", "double": "DOUBLE", "bytes": "BLOB", "without_rowid": "WITHOUT ROWID"},
}
_OUTBOX_INDEXES = {
    "cloudmail_outbox_unindexed": "(queue, created_at, id) WHERE is_indexed IS NULL",
    "cloudmail_outbox_unsent": "(queue, state, created_at, id) WHERE state IN ('failed', 'expired', 'cancelled')",
}
_BUILD_LOCK = 0x636C6F75646D69
_IS_VALID = text("SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass(:name)")

_RECORD = (
    "CREATE TABLE IF NOT EXISTS {schema}cloudmail_migrations"
    " (number INTEGER NOT NULL, name TEXT NOT NULL, PRIMARY KEY (number))"
)
_ADDED_TABLES = [table for table in metadata.sorted_tables if table not in (outbox, payloads, schema_version)]

_GRANTS = """
    SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) WHERE oid = to_regclass({})
"""
_MISSING_GRANTS = text(f"{_GRANTS.format(':outbox')} EXCEPT {_GRANTS.format(':added')}")


def last_applied(connection: Connection) -> int:
    """Return the number of the last migration that the store has had. 0 if it has no record that we may read."""
    if connection.dialect.name == "postgresql":
        record = func.to_regclass(qualified(connection, migrations))
        is_readable = connection.scalar(select(func.has_table_privilege(record, "SELECT")))
    else:
        is_readable = has_table(connection, migrations)
    return (is_readable and connection.scalar(select(func.max(migrations.c.number)))) or 0


def mark_all_applied(connection: Connection) -> None:
    """Record that a new store, which is created complete, needs no migration."""
    applied = last_applied(connection)
    for migration in MIGRATIONS[applied:]:
        _record(connection, migration)


def apply_missing(connection: Connection) -> None:
    """Apply the migrations that the store lacks. The caller holds the set-up lock."""
    is_postgres = connection.dialect.name == "postgresql"
    names = {"schema": f"{outbox_schema(connection)}." if is_postgres else "", **_SPELLINGS[connection.dialect.name]}
    _execute(connection, _RECORD.format_map(names))
    applied = connection.scalar(select(func.max(migrations.c.number))) or 0
    for migration in MIGRATIONS[applied:]:
        for statement in migration.statement.split(";"):
            _execute(connection, statement.format_map(names))
        _record(connection, migration)


def build_indexes(connection: Connection) -> None:
    """Add the outbox's later indexes, which only make things quicker. The connection must be in autocommit.

    They read every row, so they are no part of a migration: PostgreSQL builds them beside the senders' writes.
    """
    for name, definition in _OUTBOX_INDEXES.items():
        if connection.dialect.name == "sqlite":
            _execute(connection, f"CREATE INDEX IF NOT EXISTS {name} ON {outbox.name} {definition}")
            continue
        schema = outbox_schema(connection)
        if connection.scalar(_IS_VALID, {"name": f"{schema}.{name}"}):
            continue
        # Waiting for another builder's lock would deadlock, since a concurrent build waits for every statement.
        if connection.scalar(select(func.pg_try_advisory_lock(_BUILD_LOCK))):
            try:
                _execute(connection, f"DROP INDEX CONCURRENTLY IF EXISTS {schema}.{name}")  # Of a build cut short.
                _execute(connection, f"CREATE INDEX CONCURRENTLY {name} ON {schema}.{outbox.name} {definition}")
            finally:
                if not connection.invalidated:
                    connection.execute(select(func.pg_advisory_unlock(_BUILD_LOCK)))


def copy_grants(connection: Connection) -> None:
    """Give the added tables whatever PostgreSQL grants on the outbox and not yet on them."""
    for table in _ADDED_TABLES:
        names = {"outbox": qualified(connection, outbox), "added": qualified(connection, table)}
        for privilege, role in connection.execute(_MISSING_GRANTS, names).all():
            _execute(connection, f"GRANT {privilege} ON {names['added']} TO {role}")


def _record(connection: Connection, migration: Migration) -> None:
    connection.execute(insert(migrations).values(number=migration.number, name=migration.name))


def _execute(connection: Connection, statement: str) -> None:
    connection.exec_driver_sql(statement, execution_options={"no_parameters": True})  # A name may hold a % or a colon.
