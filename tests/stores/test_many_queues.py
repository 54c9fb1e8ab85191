"""A store's queues share its connections, however many there are."""

import json
import os
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import make_url

from cloudmail import EmailAdmin
from tests.cli.programs import cloudmail
from tests.console.visitor import Visitor
from tests.stores.rig import ANN, Rig

QUEUES = [f"shop-{number}" for number in range(120)]


def fill(url, queues):
    """Put a mail into each queue, and return the last one's id."""
    for queue in queues:
        rig = Rig(url, queue)
        with rig.client:
            mail_id = rig.send()
    return mail_id


@pytest.fixture(scope="module")
def crowded(postgres):
    """The URL of a store with 120 queues, for a role that may have six connections, and the id of a mail."""
    with postgres.database() as url:
        name = make_url(url).database
        mail_id = fill(url, QUEUES)
        with psycopg.connect(url) as connection:
            connection.execute(f"CREATE ROLE {name} LOGIN PASSWORD 'hunter2' CONNECTION LIMIT 6")
            connection.execute(f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {name}")
        yield make_url(url).set(username=name, password="hunter2").render_as_string(False), mail_id


def test_list_reads_every_queue(crowded):
    listed = json.loads(cloudmail("list", "--all-queues", "--json", "--limit", 200, "--store", crowded[0]).stdout)
    assert {record["queue"] for record in listed} == set(QUEUES)


def test_report_and_erase_reach_every_queue(crowded):
    url, mail_id = crowded
    with EmailAdmin(url) as admin:
        assert not admin.report("0" * 32, ANN, "delivered")
        assert admin.report(mail_id, ANN, "delivered")
        assert admin.erase("nobody@example.com").mails == 0


def test_the_console_opens_every_queue(crowded, make_rig):
    visitor = Visitor.of(make_rig(crowded[0]))
    assert {visitor.get("/mail", queue=queue).status for queue in QUEUES[:20]} == {200}


def test_sqlite_opens_its_file_once(sqlite_url, tmp_path):
    fill(sqlite_url, QUEUES[:10])
    file = (tmp_path / "outbox.db").stat()

    def is_the_file(descriptor):
        return descriptor.exists() and os.path.samestat(os.fstat(int(descriptor.name)), file)

    with EmailAdmin(sqlite_url) as admin:
        assert not admin.report("0" * 32, ANN, "delivered")
        assert sum(map(is_the_file, list(Path("/dev/fd").iterdir()))) == 1


def test_azure_signs_in_once(oauth_azurite, managed_identity, make_rig, queue):
    store = make_rig(oauth_azurite.keyless_connection_string).store
    store.documents.get("key")
    asked = len(managed_identity.requests)
    for number in range(5):
        assert store.for_queue(f"{queue}-{number}").records.get("0" * 32) is None
    assert len(managed_identity.requests) == asked > 0
