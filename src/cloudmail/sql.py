"""Helpers for applications that keep the outbox in their own database."""

from cloudmail.stores.sql.schema import metadata

__all__ = ["include_name"]


def include_name(name: str | None, type_: str, parent_names: object = None) -> bool:
    """Keep cloudmail's tables out of Alembic's autogenerate, which would otherwise drop them.

    In `env.py`: `context.configure(..., include_name=cloudmail.sql.include_name)`.
    """
    return not (type_ == "table" and name in metadata.tables)
