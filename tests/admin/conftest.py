import pytest

from cloudmail import EmailAdmin
from tests.cli.conftest import cli, on_sqlite, on_store
from tests.dispatch.conftest import _every_line, any_rig, azure_rig, gate, link, relay, rig

__all__ = ["_every_line", "any_rig", "azure_rig", "cli", "gate", "link", "on_sqlite", "on_store", "relay", "rig"]


@pytest.fixture
def admin(store_url, queue):
    """Runs the test on each store. Use it with `any_rig`."""
    with EmailAdmin(store_url, queue=queue) as admin:
        yield admin


@pytest.fixture
def sqlite_admin(sqlite_url, queue):
    """Use it with `rig`."""
    with EmailAdmin(sqlite_url, queue=queue) as admin:
        yield admin
