"""The two SMTP sinks, as a benchmark sees them."""

from collections import Counter
from typing import NamedTuple

from benchmarks.contenders import sample
from benchmarks.harness.remote import Remote


class Pace(NamedTuple):
    name: str
    mail_delay: float
    connection_delay: float
    threads: int  # What every contender gets against this sink.


FAST = Pace("fast sink", 0, 0, threads=8)
SLOW = Pace("slow sink", 0.05, 0.15, threads=32)


class Sink(Remote):
    def __init__(self, pace):
        delays = {"mail_delay": pace.mail_delay, "connection_delay": pace.connection_delay}
        super().__init__("benchmarks.harness.smtp_server:SmtpServer", **delays)

    def __enter__(self):
        super().__enter__()
        self.port = self.call("port")
        return self

    def wait_for(self, count, workers=()):
        if not self.call("wait_for", count):
            said = "".join(worker.last_words() for worker in workers)
            raise RuntimeError(f"mail stopped coming after {len(self.call('arrivals'))} of {count}\n{said}")

    def verified(self, count, least_size=sample.SIZE):
        """When each of the mails numbered below `count` arrived. Raises unless exactly those did, once and in full."""
        arrivals = self.call("arrivals")
        expected = [sample.recipient(number) for number in range(count)]
        wanted, got = Counter(expected), Counter(each.recipient for each in arrivals if each.size >= least_size)
        if got != wanted:
            raise RuntimeError(
                f"of {count} mails, {(wanted - got).total()} were lost or cut short, and {(got - wanted).total()} extra"
            )
        times = {each.recipient: each.at for each in arrivals}
        return [times[recipient] for recipient in expected]
