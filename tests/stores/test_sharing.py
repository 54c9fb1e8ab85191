"""One client in many threads and processes, as under gunicorn's preload."""

import contextlib
import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from azure.storage.queue import QueueClient

from tests.stores.rig import large_mail, mail, opened
from tests.support.proxy import TcpProxy

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

FORK = multiprocessing.get_context("fork")


@contextlib.contextmanager
def forked(*jobs):
    """Each job runs in a child while the block does, and must succeed."""
    children = [FORK.Process(target=job) for job in jobs]
    try:
        for child in children:
            child.start()
        yield
        for child in children:
            child.join(60)
        assert [child.exitcode for child in children] == [0] * len(children)
    finally:
        for child in children:
            if child.is_alive():
                child.kill()


def send_and_check(rig, name):
    """Reading back shows a shared socket, on which one caller gets the answer that was meant for another."""
    for make in (mail, large_mail):
        rig.send(make(subject=name))
        unwanted = rig.send(make(subject="Unwanted"))
        assert rig.client.cancel(unwanted)
        record = rig.client.status(unwanted)
        assert (record.id, record.state) == (unwanted, "cancelled")


def subjects(rig):
    return sorted(opened(lease).subject for lease in rig.due())


def test_threads_may_share_a_client_from_its_first_call(rig):
    names = [f"Thread {number}" for number in range(6)]
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: send_and_check(rig, name), names))
    assert subjects(rig) == sorted(names * 2)


def test_a_client_that_was_used_before_a_fork_serves_parent_and_children(rig):
    send_and_check(rig, "Before")
    names = [f"Child {number}" for number in range(3)]
    with forked(*(partial(send_and_check, rig, name) for name in names)):
        send_and_check(rig, "Parent")
    assert subjects(rig) == sorted(["Before", "Parent", *names] * 2)


def test_a_child_goes_on_sending_after_its_parent_has_closed_the_client(rig):
    """SQLite deletes its log with the last connection that it knows of, and an inherited one is not among those."""

    def send_later():
        assert closed.wait(60)
        rig.send(mail(subject="Child"))

    closed = FORK.Event()
    rig.send(mail(subject="Parent"))
    with forked(send_later):
        rig.client.close()
        closed.set()
    assert subjects(rig) == ["Child", "Parent"]


@pytest.mark.parametrize("store_kind", ["azure", "postgres"])
def test_a_child_opens_a_connection_of_its_own(store_kind, store_url, make_rig, request):
    server = request.getfixturevalue("azurite").endpoints["queue"] if store_kind == "azure" else store_url
    with TcpProxy(server) as proxy:
        rig = make_rig(store_url.replace(server, proxy.url))
        rig.send()
        with forked(rig.send):
            pass
        assert proxy.connections > 1


@pytest.mark.parametrize("store_kind", ["azure"])
def test_a_child_can_send_though_forked_while_a_thread_was_connecting(rig, monkeypatch):
    def build_slowly(*arguments, **options):
        if os.getpid() == parent:
            building.set()
            assert child_is_done.wait(90)
        return QueueClient(*arguments, **options)

    parent, building, child_is_done = os.getpid(), threading.Event(), threading.Event()
    rig.client.close()
    monkeypatch.setattr("cloudmail.stores.azure.api.QueueClient", build_slowly)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(rig.send, mail(subject="Parent"))
        assert building.wait(60)
        try:
            with forked(partial(rig.send, mail(subject="Child"))):
                pass
        finally:
            child_is_done.set()
    assert subjects(rig) == ["Child", "Parent"]
