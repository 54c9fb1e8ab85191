"""What every queue under test has in common."""

import time

from benchmarks.contenders import sample


class Queue:
    def set_up(self):
        """Create the tables or queues."""

    def send(self, fields):
        """All that an application does to turn four strings into a queued mail."""
        raise NotImplementedError

    def work(self, port, threads):
        """Deliver to the SMTP server at `port`, until SIGTERM or until nothing is left."""
        raise NotImplementedError

    def send_now(self, number):
        """Return when the call began, by the clock that all processes share."""
        fields, began_at = sample.fields(number), time.monotonic()
        self.send(fields)
        return began_at

    def time_sends(self, numbers):
        times = []
        for fields in map(sample.fields, numbers):
            began_at = time.perf_counter()
            self.send(fields)
            times.append(time.perf_counter() - began_at)
        return times
