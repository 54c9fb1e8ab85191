from tests.dispatch.conftest import azure_rig
from tests.events.conftest import (
    _every_line,
    admin,
    any_rig,
    cli,
    gate,
    on_sqlite,
    on_store,
    public,
    relay,
    rig,
    sqlite_admin,
)

__all__ = [
    "_every_line",
    "admin",
    "any_rig",
    "azure_rig",
    "cli",
    "gate",
    "on_sqlite",
    "on_store",
    "public",
    "relay",
    "rig",
    "sqlite_admin",
]
