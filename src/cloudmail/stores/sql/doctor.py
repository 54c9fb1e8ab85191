"""What `cloudmail doctor` tries on a SQL store. The statements match no row, yet need the same privileges."""

from collections.abc import Iterator
from functools import partial

from sqlalchemy import Executable, delete, false, insert, select, update

from cloudmail.errors import StoreError
from cloudmail.stores.base import Check
from cloudmail.stores.sql.database import Database
from cloudmail.stores.sql.schema import FIRST_COLUMNS, outbox, payloads, schema_version


def sql_checks(database: Database) -> Iterator[Check]:
    yield Check("database and tables", partial(_connect, database))
    for table in (outbox, payloads):
        columns = FIRST_COLUMNS if table is outbox else list(table.c)  # It may not be migrated.
        nothing = select(*columns).where(false())
        statements: dict[str, Executable] = {
            "sender: INSERT": insert(table).from_select(columns, nothing),
            "sender: SELECT": nothing,
            f"{'worker' if table is outbox else 'sender'}: DELETE": delete(table).where(false()),
        }
        if table is outbox:
            statements["worker: UPDATE"] = update(table).where(false()).values(lease=None)
        for name, statement in statements.items():
            yield Check(f"{name} on {table.name}", partial(_try, database, statement, name.split()[1], table.name))


def _connect(database: Database) -> None:
    try:
        database.create_if_missing()
    except StoreError as error:
        fix = "Check the URL and the login; run `cloudmail setup` as a user who may create tables"
        if f"table {schema_version.name}" in str(error):
            fix = f"GRANT SELECT ON {schema_version.name} to this user"
        raise StoreError(f"{error}. {fix}") from None


def _try(database: Database, statement: Executable, privilege: str, table: str) -> None:
    try:
        with database.begin() as connection:
            connection.execute(statement).close()
    except StoreError as error:
        is_file = database.dialect == "sqlite"
        fix = "Make the file and its folder writable" if is_file else f"GRANT {privilege} ON {table} to this user"
        raise StoreError(f"{error}. {fix}") from None
