import asyncio
import logging
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from itertools import count
from pathlib import Path

import pytest
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

import cloudmail
from cloudmail import Attachment, ConfigurationError, EmailClient, EmailDispatcher, InvalidMessageError, MailMessage
from tests.support.script import Gate


def mail(**fields):
    return MailMessage(**{"sender": "app@example.com", "to": "pat@example.com", "subject": "Hi", "text": "x", **fields})


@pytest.fixture
def client(sqlite_url):
    with EmailClient(sqlite_url) as client:
        yield client


def test_importing_loads_no_sdk_and_configures_no_logging():
    script = "import cloudmail, logging, sys; print(*sys.modules, logging.root.handlers, logging.root.level)"
    *modules, handlers, level = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = {"azure", "sqlalchemy", "resend", "requests", "jinja2", "typer", "rich", "prometheus_client", "django"}
    assert not heavy & {module.partition(".")[0] for module in modules}
    assert (handlers, int(level)) == ("[]", logging.WARNING)


def test_making_a_client_touches_nothing(azure_proxy):
    EmailClient(azure_proxy.connection_string)
    EmailClient("sqlite:///never.db")
    assert azure_proxy.count() == 0
    assert not Path("never.db").exists()


def test_no_repr_shows_a_secret(azure_url):
    for url, secret in [("postgres://app:hunter2@db/app?password=hunter2", "hunter2"), (azure_url, "Eby8vdM")]:
        assert secret not in repr(EmailClient(url)) + repr(EmailDispatcher(url, "smtp://app:hunter2@localhost"))


def test_the_public_names_are_those_listed():
    public = {name for name, value in vars(cloudmail).items() if isinstance(value, type)}
    assert public == set(cloudmail.__all__)


def test_an_argument_beats_the_environment(monkeypatch, sqlite_url):
    monkeypatch.setenv("CLOUDMAIL_STORE", sqlite_url)
    monkeypatch.setenv("CLOUDMAIL_QUEUE", "from-environment")
    mail_id = EmailClient(queue="from-argument").send(mail())
    assert EmailClient().status(mail_id) is None
    assert EmailClient(queue="from-argument").status(mail_id).state == "pending"


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"send_at": datetime(2099, 1, 1)}, "send_at has no time zone"),  # noqa: DTZ001
        ({"expires_at": 60}, "expires_at must be a datetime or a timedelta"),
        ({"send_at": timedelta(days=2), "expires_at": timedelta(days=1)}, "could never go"),
        ({"priority": "urgent"}, "priority"),
        ({"render": "later"}, "render"),
        ({"idempotency_key": ""}, "idempotency_key is empty"),
        ({"idempotency_key": 42}, "idempotency_key must be a str"),
    ],
)
def test_a_bad_option_is_refused_by_name(client, options, named):
    with pytest.raises(InvalidMessageError, match=named):
        client.send(mail(), **options)


def test_any_distance_can_be_scheduled(client):
    for send_at in (datetime.max.replace(tzinfo=UTC), timedelta.max):
        assert client.status(client.send(mail(), send_at=send_at)).send_at.year == 9999


def test_max_size_is_the_limit(sqlite_url):
    message = mail(attachments=[Attachment("zeros.bin", bytes(2000))])
    with pytest.raises(InvalidMessageError, match="max_size"):
        EmailClient(sqlite_url, max_size=2000).send(message)
    assert EmailClient(sqlite_url, max_size=3000).send(message)


def test_what_needs_the_ledger_is_refused_by_name_without_it():
    client = EmailClient("UseDevelopmentStorage=true", ledger=False)
    for name, call in {
        "status": lambda: client.status("0" * 32),
        "cancel": lambda: client.cancel("0" * 32),
        "idempotency_key": lambda: client.send(mail(), idempotency_key="k"),
    }.items():
        with pytest.raises(ConfigurationError, match=f"{name} needs the ledger"):
            call()


def test_a_stdlib_message_is_sent_and_the_date_is_the_scheduled_one(client, sqlite_url, smtp):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "a@example.com", "b@example.com", "Žluťoučký kůň"
    message.set_content("text")
    mail_id = client.send(message, send_at=datetime(2020, 1, 1, tzinfo=UTC))
    EmailDispatcher(sqlite_url, smtp.url).drain()
    received, record = smtp.mails[0].message, client.status(mail_id)
    assert (received["Subject"], received["Message-ID"]) == (record.subject, record.message_id)
    assert received["Date"].datetime == datetime(2020, 1, 1, tzinfo=UTC)


def test_a_file_may_be_deleted_after_send(client, sqlite_url, smtp):
    Path("invoice.pdf").write_bytes(b"whole")
    client.send(mail(attachments=[Attachment.from_path("invoice.pdf")]))
    Path("invoice.pdf").unlink()
    EmailDispatcher(sqlite_url, smtp.url).drain()
    assert next(smtp.mails[0].message.iter_attachments()).get_content() == b"whole"


def test_a_missing_variable_is_an_error_at_send(client):
    with pytest.raises(InvalidMessageError, match="url"):
        client.send(MailMessage(sender="a@example.com", to="b@example.com", template="password_reset"))


def test_send_many_stores_as_it_reads(client):
    def messages():
        for number in count():
            if number == 600:
                assert client._store.records.backlog().waiting["normal"] == 500
                return
            yield mail(subject=str(number))

    ids = client.send_many(messages(), idempotency_key=lambda message: message.subject)
    assert [client.status(mail_id).subject for mail_id in ids[::100]] == ["0", "100", "200", "300", "400", "500"]
    assert client.send(mail(), idempotency_key="599") == ids[-1]


def test_an_error_in_send_many_carries_the_ids_of_all_before_it(store_url, queue):
    with EmailClient(store_url, queue=queue) as client:
        with pytest.raises(InvalidMessageError) as caught:
            client.send_many(
                mail(to=address) for address in ("a@example.com", "b@example.com", "nobody", "c@example.com")
            )
        assert len(caught.value.ids) == client._store.records.backlog().waiting["normal"] == 2


def test_the_event_loop_runs_while_send_async_waits_for_the_store(azure_proxy, azure_url, queue):
    async def main(gate):
        sending = asyncio.create_task(EmailClient(azure_proxy.connection_string, queue=queue).send_async(mail()))
        await asyncio.to_thread(gate.wait_for_arrival)
        assert not sending.done()
        gate.open()
        return await sending

    with Gate() as gate:
        azure_proxy.inject(gate, times=1)
        assert asyncio.run(main(gate))


def test_send_async_joins_an_async_session(client, sqlite_url):
    async def main():
        engine = create_async_engine(sqlite_url.replace("sqlite", "sqlite+aiosqlite", 1))
        async with AsyncSession(engine) as session:
            rolled_back = await client.send_async(mail(), transaction=session)
            await session.rollback()
            committed = await client.send_async(mail(), transaction=session)
            await session.commit()
        await engine.dispose()
        return rolled_back, committed

    client.setup()
    rolled_back, committed = asyncio.run(main())
    assert client.status(rolled_back) is None
    assert client.status(committed).state == "pending"
