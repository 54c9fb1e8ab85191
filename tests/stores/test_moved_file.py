"""A SQLite file that is moved away under a running program."""

import sqlite3
from contextlib import closing, contextmanager

import pytest

from cloudmail import EmailDispatcher, StoreError
from tests.console.visitor import Visitor
from tests.support.waiting import wait_until


@pytest.fixture
def file(tmp_path):
    return tmp_path / "outbox.db"


@pytest.fixture
def rig(sqlite_url, make_rig):
    return make_rig(sqlite_url)


@contextmanager
def moved_away(file, pattern="outbox.db*"):
    moved = {each: each.rename(each.with_name(f"away-{each.name}")) for each in list(file.parent.glob(pattern))}
    yield
    for home, away in sorted(moved.items(), reverse=True):
        away.rename(home)


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("has_read", [False, True])
def test_the_console_is_unavailable_until_the_file_is_back(rig, file, read_only, has_read):
    rig.send()
    rig.client.close()
    visitor = Visitor.of(rig, read_only=read_only)
    if has_read:
        visitor.get("/mail")
    with moved_away(file):
        for _ in range(3):
            page = visitor.get("/mail")
            assert (page.status, "file is missing" in page.text(), file.exists()) == (503, True, False)
    assert "Hello" in visitor.get("/mail").text()


def test_a_read_only_console_creates_no_file(rig, file):
    assert (Visitor.of(rig, read_only=True).get("/mail").status, file.exists()) == (503, False)


def test_a_worker_waits_until_the_file_is_back(rig, file, smtp, caplog):
    rig.send()
    with EmailDispatcher(rig.url, smtp.url, queue=rig.queue):
        wait_until(lambda: rig.listed() and not rig.waiting())
        rig.client.close()
        with moved_away(file, "outbox.db"):
            wait_until(lambda: "the store is unavailable" in caplog.text)
            assert not file.exists()
        rig.send()
        smtp.wait_for(2)
    assert len(rig.listed()) == 2


@pytest.mark.parametrize("pattern", ["outbox.db", "outbox.db*"], ids=["alone", "with its log"])
def test_a_sender_is_refused_and_no_mail_is_lost(rig, file, pattern):
    first = rig.send()
    with moved_away(file, pattern):
        for _ in range(2):
            with pytest.raises(StoreError, match="file is missing"):
                rig.send()
        file.touch()
        with pytest.raises(StoreError, match="file is missing"):
            rig.send()
    assert {rig.send(), first} == set(rig.listed())


def test_only_setup_puts_an_outbox_into_another_file_in_its_place(rig, file):
    rig.send()
    with moved_away(file):
        with closing(sqlite3.connect(file)) as other:
            other.execute("CREATE TABLE users (name text)")
        for reason in ("replaced", "lost its outbox"):
            with pytest.raises(StoreError, match=reason):
                rig.send()
        rig.client.setup()
        assert [rig.send()] == rig.listed()


def test_a_path_may_hold_what_a_uri_would_misread(make_rig, tmp_path):
    (folder := tmp_path / "50% #1 é").mkdir()
    make_rig(f"sqlite:///{folder}/mail.db").send()
    assert (folder / "mail.db").exists()
