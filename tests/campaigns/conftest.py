import pytest

from cloudmail.features import controls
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


@pytest.fixture
def no_worker_runs(monkeypatch):
    """Spares a run after a cancel its wait for the workers to learn of that."""
    monkeypatch.setattr(controls, "WORKERS_KNOW_AFTER", 0)
