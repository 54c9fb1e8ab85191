import pytest

from tests.admin.conftest import _every_line, admin, any_rig, azure_rig, cli, link, relay, rig, sqlite_admin
from tests.events.conftest import public
from tests.events.samples import SECRET
from tests.links.samples import BASE

__all__ = ["_every_line", "admin", "any_rig", "azure_rig", "cli", "link", "public", "relay", "rig", "sqlite_admin"]


@pytest.fixture(autouse=True)
def _links_are_on(monkeypatch, _isolated):
    for name, value in {"SECRET": SECRET, "PUBLIC_URL": BASE, "LINK_OVER": "50KB"}.items():
        monkeypatch.setenv(f"CLOUDMAIL_{name}", value)
