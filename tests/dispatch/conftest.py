import logging
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import pytest

from tests.dispatch.rig import Relay, Rig
from tests.support.proxy import FORBIDDEN, TcpProxy
from tests.support.script import Gate


@pytest.fixture(autouse=True)
def _every_line(caplog):
    caplog.set_level(logging.DEBUG, logger="cloudmail")


@pytest.fixture
def rig(sqlite_url, queue):
    """On SQLite, for what does not depend on the store."""
    with Rig(sqlite_url, queue) as rig:
        yield rig


@pytest.fixture
def azure_rig(azure_url, queue):
    with Rig(azure_url, queue) as rig:
        yield rig


@pytest.fixture
def any_rig(store_url, queue):
    with Rig(store_url, queue) as rig:
        yield rig


@pytest.fixture
def relay():
    return Relay()


@pytest.fixture
def gate():
    with Gate() as gate:
        yield gate


@dataclass
class Link:
    """A way to the store that can be cut. On SQLite, cutting it locks every writer out."""

    url: str
    cut: Callable[[], object]
    restore: Callable[[], object]


@pytest.fixture
def link(request, store_kind, store_url):
    if store_kind == "azure":
        proxy = request.getfixturevalue("azure_proxy")
        yield Link(proxy.connection_string, lambda: proxy.inject(FORBIDDEN), proxy.heal)
    elif store_kind == "postgres":
        with TcpProxy(store_url) as proxy:
            yield Link(proxy.url, proxy.stop, proxy.start)
    else:
        with closing(sqlite3.connect(store_url.removeprefix("sqlite:///"), timeout=20)) as rival:
            yield Link(store_url, lambda: rival.execute("BEGIN IMMEDIATE"), rival.rollback)
