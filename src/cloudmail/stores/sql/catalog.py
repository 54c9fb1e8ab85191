"""Finding the outbox in a database, in ways that cannot fail, since an error would spoil a caller's transaction."""

from collections.abc import Sequence

from sqlalchemy import Connection, Table, func, select, text

from cloudmail.errors import ConfigurationError
from cloudmail.scrub import printable
from cloudmail.stores.sql import schema
from cloudmail.stores.sql.schema import outbox

SCHEMA_VERSION = select(func.max(schema.schema_version.c.version))
SCHEMAS_WITH_OUTBOX = text(
    f"SELECT relnamespace::regnamespace::text FROM pg_class WHERE relname = '{outbox.name}' AND relkind = 'r'"
)

_SCHEMA_OF = text("SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass(:name)")
_IS_OWNER = text("SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = to_regclass(:name)")


def execute(connection: Connection, statement: str) -> None:
    """Run SQL as it stands, since a name in it may hold a % or a colon."""
    connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def qualified(connection: Connection, table: Table) -> str:
    """Return the table's name for SQL text, with the schema that `?schema=` gives."""
    named = connection.schema_for_object(table)
    return f"{connection.dialect.identifier_preparer.quote_schema(named)}.{table.name}" if named else table.name


def has_table(connection: Connection, table: Table) -> bool:
    if connection.dialect.name == "postgresql":
        return bool(connection.scalar(select(func.to_regclass(qualified(connection, table)).is_not(None))))
    return bool(connection.exec_driver_sql("SELECT 1 FROM sqlite_master WHERE name = ?", (table.name,)).first())


def has_outbox(connection: Connection) -> bool:
    """Tell whether the outbox exists. Raises if a later release has changed it."""
    if not has_table(connection, outbox):
        return False
    require_known(connection.scalar(SCHEMA_VERSION))
    return True


def require_known(version: int | None) -> None:
    if version is not None and version > schema.VERSION:
        raise ConfigurationError(f"the outbox has schema version {version}, from a later release: upgrade cloudmail")


def outbox_schema(connection: Connection) -> str:
    """Return the quoted name of the PostgreSQL schema in which this connection finds the outbox, or would create it."""
    if named := connection.schema_for_object(outbox):
        return connection.dialect.identifier_preparer.quote_schema(named)
    found = connection.scalar(_SCHEMA_OF, {"name": outbox.name})
    return str(found or connection.scalar(select(func.quote_ident(func.current_schema()))))


def owns_outbox(connection: Connection) -> bool:
    """Tell whether this PostgreSQL role has the rights of the outbox's owner."""
    return bool(connection.scalar(_IS_OWNER, {"name": qualified(connection, outbox)}))


def refuse_second_outbox(schemas: Sequence[str]) -> None:
    """Raise if an outbox is to be created with no `?schema=`, while these schemas have one."""
    if schemas:
        raise ConfigurationError(
            printable(
                f"this role's search path has no outbox, but schema {', '.join(sorted(schemas)[:5])} has one, and mail "
                "in a second would not reach its workers. Add ?schema=NAME to the store's URL: that schema to share "
                "the outbox, or another to create a second one"
            )
        )


def warning_of_other_outboxes(connection: Connection) -> str | None:
    """Each role's search path can give it an outbox of its own, and mail in the one that no worker reads is lost."""
    if connection.dialect.name != "postgresql" or connection.schema_for_object(outbox):
        return None
    ours = outbox_schema(connection)
    others = sorted(set(connection.scalars(SCHEMAS_WITH_OUTBOX)) - {ours})
    if not others:
        return None
    return printable(
        f"this role uses the outbox in schema {ours}, and there is another in {', '.join(others[:5])}. Mail is sent "
        "only from an outbox that a worker reads: give senders and workers the same ?schema=NAME"
    )
