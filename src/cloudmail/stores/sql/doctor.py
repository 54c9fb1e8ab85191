"""What `cloudmail doctor` tries on a SQL store. The statements match no row, yet need the same privileges."""

from collections.abc import Iterator
from functools import partial

from sqlalchemy import Executable, Table, delete, false, insert, select, update

from cloudmail.errors import PermissionDeniedError, StoreError
from cloudmail.stores.base import Check
from cloudmail.stores.sql.database import Database
from cloudmail.stores.sql.schema import metadata, migrations, outbox, payloads, schema_version

_NEEDS = {
    outbox: [("sender", "INSERT"), ("sender", "SELECT"), ("worker", "DELETE"), ("worker", "UPDATE")],
    payloads: [("sender", "INSERT"), ("sender", "SELECT"), ("sender", "DELETE")],
}
_OF_OTHER_TABLES = [("worker", "SELECT, INSERT, UPDATE, DELETE")]


def sql_checks(database: Database) -> Iterator[Check]:
    """Yield the checks. The first refuses a store of an earlier release, which the others would migrate."""
    yield Check("database and tables", partial(_connect, database))
    for table in metadata.tables.values():
        if table not in (schema_version, migrations):
            for role, privileges in _NEEDS.get(table, _OF_OTHER_TABLES):
                yield Check(f"{role}: {privileges} on {table.name}", partial(_try, database, privileges, table))


def _connect(database: Database) -> None:
    try:
        database.prepare(may_migrate=False)
    except StoreError as error:
        fix = "Check the URL and the login; run `cloudmail setup` as a user who may create tables"
        if f"table {schema_version.name}" in str(error):
            fix = f"GRANT SELECT ON {schema_version.name} to this user"
        raise StoreError(f"{error}. {fix}") from None


def _try(database: Database, privileges: str, table: Table) -> None:
    nothing, column = select(table).where(false()), table.c[0]
    statements: dict[str, Executable] = {
        "SELECT": nothing,
        "INSERT": insert(table).from_select(list(table.c), nothing),
        "UPDATE": update(table).where(false()).values({column: column}),
        "DELETE": delete(table).where(false()),
    }
    try:
        with database.begin() as connection:
            for privilege in privileges.split(", "):
                connection.execute(statements[privilege]).close()
    except PermissionDeniedError as error:
        raise StoreError(f"{error}. GRANT {privileges} ON {table.name} to this user") from None
    except StoreError as error:
        is_file = database.dialect == "sqlite" and "no such" not in str(error)
        fix = "Make the file and its folder writable" if is_file else "Run `cloudmail setup`"
        raise StoreError(f"{error}. {fix}") from None
