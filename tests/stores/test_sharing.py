"""One client in many threads and processes, as under gunicorn's preload."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.stores.rig import large_mail, mail, opened

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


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
    def work(name):
        send_and_check(rig, name)
        rig.client.close()

    send_and_check(rig, "Before")
    names = [f"Child {number}" for number in range(3)]
    children = [multiprocessing.get_context("fork").Process(target=work, args=[name], daemon=True) for name in names]
    try:
        for child in children:
            child.start()
        send_and_check(rig, "Parent")
        for child in children:
            child.join(60)
        assert [child.exitcode for child in children] == [0] * len(children)
    finally:
        for child in filter(lambda child: child.is_alive(), children):
            child.kill()
    assert subjects(rig) == sorted(["Before", "Parent", *names] * 2)
