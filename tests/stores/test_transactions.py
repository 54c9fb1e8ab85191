"""Mail that is stored in the caller's own transaction."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import create_engine, inspect, make_url, text
from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from cloudmail import ConfigurationError, EmailClient
from tests.stores.rig import deliver, large_mail, mail, opened
from tests.support.waiting import wait_until

NEW_USER = text("INSERT INTO users VALUES ('ann')")


def with_driver(url, sqlite, postgresql):
    url = make_url(url)
    return url.set(drivername=sqlite if url.drivername == "sqlite" else postgresql)


def users(engine):
    with engine.connect() as connection:
        return connection.scalar(text("SELECT count(*) FROM users"))


@pytest.fixture
def engine(sql_url):
    """The application's own."""
    engine = create_engine(with_driver(sql_url, "sqlite", "postgresql+psycopg"))
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE users (name text)"))
    yield engine
    engine.dispose()


@pytest.fixture(params=["Session", "Connection"])
def caller(request, engine):
    with Session(engine) if request.param == "Session" else engine.connect() as opened:
        yield opened


@pytest.fixture
def ready(sql):
    sql.client.setup()
    return sql


def test_a_rollback_sends_nothing_and_a_commit_sends_once(ready, caller, engine, smtp):
    for end in (caller.rollback, caller.commit):
        ids = [ready.send(transaction=caller), *ready.client.send_many([large_mail()], transaction=caller)]
        caller.execute(NEW_USER)
        assert ready.due() == []
        end()
    assert (ready.drain(smtp.url).sent, ready.listed(), users(engine)) == (2, ids[::-1], 1)
    assert len(smtp.mails) == 2
    assert caller.scalar(text("SELECT count(*) FROM cloudmail_payloads")) == 0


def test_a_repeated_key_does_not_spoil_the_transaction(ready, caller, engine):
    first = ready.send(idempotency_key="welcome")
    caller.execute(NEW_USER)
    for message in (mail(subject="Again"), large_mail()):
        assert ready.send(message, idempotency_key="welcome", transaction=caller) == first
    caller.execute(NEW_USER)
    caller.commit()
    assert (users(engine), [opened(lease) for lease in ready.due()]) == (2, [mail()])


def test_a_missing_table_names_the_fix_and_does_not_spoil_the_transaction(sql, caller, engine):
    caller.execute(NEW_USER)
    with pytest.raises(ConfigurationError, match=r"client\.setup\(\).*`cloudmail setup`"):
        sql.send(transaction=caller)
    caller.commit()
    assert (users(engine), inspect(engine).get_table_names()) == (1, ["users"])


@pytest.mark.parametrize("is_scoped", [False, True])
def test_an_async_session_is_joined_too(ready, engine, is_scoped):
    async def sign_up_twice():
        theirs = create_async_engine(with_driver(ready.url, "sqlite+aiosqlite", "postgresql+asyncpg"))
        try:
            async with AsyncSession(theirs) as session:
                with pytest.raises(ConfigurationError, match="use send_async"):
                    ready.send(transaction=session)
                given = async_scoped_session(lambda: session, asyncio.current_task) if is_scoped else session
                for subject, end in (("Undone", session.rollback), ("Kept", session.commit)):
                    for make in (large_mail, mail):
                        await ready.client.send_async(make(subject=subject), idempotency_key="k", transaction=given)
                    await session.execute(NEW_USER)
                    await end()
        finally:
            await theirs.dispose()

    asyncio.run(sign_up_twice())
    assert (users(engine), [opened(lease) for lease in ready.due()]) == (1, [large_mail(subject="Kept")])


def test_send_async_joins_the_scoped_session_of_the_callers_thread(ready, engine):
    session = scoped_session(sessionmaker(engine))
    mail_id = asyncio.run(ready.client.send_async(mail(), transaction=session))
    session.commit()
    session.remove()
    assert ready.state(mail_id) == "pending"


def test_an_async_engine_is_refused_as_the_store_with_the_fix():
    theirs = create_async_engine("sqlite+aiosqlite:///app.db")
    for given in (theirs, theirs.sync_engine):
        with pytest.raises(ConfigurationError, match="give its URL instead"):
            EmailClient(given)


def test_the_applications_engine_serves_as_the_store(engine, make_rig):
    rig = make_rig(engine)
    rig.client.setup()
    session = scoped_session(sessionmaker(engine))
    mail_id = rig.send(transaction=session)
    session.commit()
    session.remove()
    deliver(rig.take())
    assert rig.state(mail_id) == "sent"


def test_a_transaction_on_another_database_is_refused(ready, postgres, tmp_path):
    for url in (f"sqlite:///{tmp_path}/other.db", with_driver(postgres.url(), "", "postgresql+psycopg")):
        other = create_engine(url)
        with other.connect() as connection, pytest.raises(ConfigurationError, match="another database") as caught:
            ready.send(transaction=connection)
        other.dispose()
        assert postgres.password not in str(caught.value)


@pytest.mark.parametrize(("given", "advice"), [(object(), "Session or Connection"), (Session(), "no single bind")])
def test_what_is_no_transaction_is_refused(sqlite_url, make_rig, given, advice):
    with pytest.raises(ConfigurationError, match=advice):
        make_rig(sqlite_url).send(transaction=given)


@pytest.mark.parametrize("sql_url", ["postgres"], indirect=True)
@pytest.mark.parametrize("make_first", [mail, large_mail], ids=["small", "large"])
@pytest.mark.parametrize("end", ["commit", "rollback"])
def test_of_two_transactions_with_one_key_the_first_to_commit_has_its_mail_sent(ready, engine, make_first, end):
    def second_is_waiting():
        with engine.connect() as observer:
            return observer.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted"))

    with ThreadPoolExecutor(1) as pool, engine.connect() as first:
        ready.send(make_first(), idempotency_key="k", transaction=first)
        second = pool.submit(ready.send, large_mail(seed=2), idempotency_key="k")
        wait_until(second_is_waiting)
        getattr(first, end)()
        second.result()
    [lease] = ready.due()
    assert opened(lease) == (make_first() if end == "commit" else large_mail(seed=2))
    deliver(lease)
    assert ready.execute("SELECT id FROM cloudmail_payloads") == []
