"""Memory is bounded by the bytes in flight, not by threads or backlog."""

import random
import re
import sys
import threading
import time
from pathlib import Path

import pytest

from cloudmail import Attachment, DrainResult
from cloudmail.dispatch.scheduler import MEMORY_BUDGET
from tests.dispatch.rig import mail
from tests.support.dispatchers import DispatcherProcess
from tests.support.waiting import wait_until

MIB = 1024 * 1024


@pytest.mark.skipif(sys.platform != "linux", reason="a process's peak memory is read from /proc")
def test_thirty_mails_of_25_mb_through_32_threads_stay_under_768_mib(rig, smtp):
    sizes = []

    def weigh_and_forget(step):
        sizes.append(len(step.mail.raw))
        step.mail.raw = b""
        time.sleep(0.2)  # Slow enough for the mails to pile up, if nothing stops them.

    smtp.on("dot", weigh_and_forget)
    content = random.Random(0).randbytes(2_000_000) + bytes(23_000_000)  # Mostly zeros, to spare the disk.
    rig.client.send_many([mail(attachments=[Attachment("large.bin", content)])] * 30)
    with DispatcherProcess(store=rig.url, queue=rig.queue, relay=smtp.url, threads=32) as process:
        wait_until(lambda: not rig.waiting(), 180, 0.2)
        peak = int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024
    assert len(sizes) == 30
    assert min(sizes) > 25_000_000 * 4 / 3
    assert peak < 768 * MIB, f"{peak / MIB:.0f} MiB"


class Overlaps:
    """A relay that notes which mails were in it together."""

    def __init__(self):
        self.company = []
        self._inside = []
        self._lock = threading.Lock()

    def relay(self, outgoing):
        with self._lock:
            self._inside.append(outgoing.message.subject)
            self.company.append(list(self._inside))
        time.sleep(0.2)
        with self._lock:
            self._inside.remove(outgoing.message.subject)


def test_a_mail_over_the_budget_goes_alone(rig):
    rig.send_many(3)
    rig.client.send(mail("Huge", attachments=[Attachment("huge.bin", bytes(MEMORY_BUDGET + 1))]))
    rig.send_many(3)
    relay = Overlaps()
    assert rig.drain(relay) == DrainResult(sent=7)
    assert [company for company in relay.company if "Huge" in company] == [["Huge"]]
