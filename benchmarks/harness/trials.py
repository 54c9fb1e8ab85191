"""The measurements that several benchmarks share. Times are in milliseconds, and memory is in MB."""

import statistics
from contextlib import ExitStack

from benchmarks.harness import peers
from benchmarks.harness.remote import Remote
from benchmarks.harness.sink import FAST, Sink
from benchmarks.plan import MB


def cloudmail(store, queue="cloudmail", ledger=True):
    return Remote("benchmarks.contenders.with_cloudmail:Cloudmail", store=store, queue=queue, ledger=ledger)


def procrastinate(url):
    return Remote("benchmarks.contenders.with_procrastinate:Procrastinate", peers.python(), url=url)


def send_and_drain(contender, count, pace):
    """`contender` makes a process. One sends while nothing else runs, and then another drains."""
    with contender() as sender:
        sending = send(sender, count)
    draining = drain(contender, count, pace)
    return sending | draining | {"requests": sending["send_requests"] + draining["drain_requests"]}


def send(sender, count):
    """One call after another. The first opens connections and loads modules, so it is left out."""
    sender.call("set_up")
    sender.call("time_sends", range(1))
    before = sender.usage()
    times = sender.call("time_sends", range(1, count))
    after = sender.usage()
    return {
        "send_time": 1000 * statistics.median(times),
        "send_cpu": 1000 * (after.cpu - before.cpu) / len(times),
        "send_requests": (after.requests - before.requests) / len(times),
        "send_memory": after.peak_memory / MB,
    }


def drain(contender, count, pace, processes=1):
    """Rate and CPU are taken from the first mail at the sink to the last.

    Requests count from the start to the clean stop, except the polls of a queue that has nothing left.
    """
    with ExitStack() as stack:
        sink = stack.enter_context(Sink(pace))
        workers = [stack.enter_context(contender()) for _ in range(processes)]
        for worker in workers:
            worker.begin("work", sink.port, pace.threads)
        sink.wait_for(1, workers)
        cpu_at_first = sum(worker.usage().cpu for worker in workers)
        sink.wait_for(count, workers)
        at_last = [worker.usage() for worker in workers]
        for worker in workers:
            worker.stop()
        at_end = [worker.usage() for worker in workers]
        times = sink.verified(count)
    requests = sum(last.requests + end.writes - last.writes for last, end in zip(at_last, at_end, strict=True))
    return {
        "rate": (count - 1) / (max(times) - min(times)),
        "drain_cpu": 1000 * (sum(last.cpu for last in at_last) - cpu_at_first) / (count - 1),
        "drain_requests": requests / count,
        "drain_memory": max(end.peak_memory for end in at_end) / MB,
    }


def fill_and_drain(contender, count, pace, processes=1):
    with contender() as sender:
        sender.call("set_up")
        sender.call("time_send_many", range(count))
    return drain(contender, count, pace, processes)


def deliver_attachment(contender, size):
    """One process takes a mail from its fields to the sink. A small mail goes first, to load what is loaded late."""
    with Sink(FAST) as sink, contender() as process:
        process.call("set_up")
        process.call("load_attachment", 100_000)
        process.call("deliver", 0, sink.port)
        process.call("load_attachment", size)
        before = process.usage()
        began_at = process.call("deliver", 1, sink.port)
        after = process.usage()
        arrived_at = sink.verified(2)[1]
        if sink.call("arrivals")[1].size < size * 4 / 3:
            raise RuntimeError("the attachment arrived cut short")
    return {
        "time": 1000 * (arrived_at - began_at),
        "cpu": 1000 * (after.cpu - before.cpu),
        "requests": after.requests - before.requests,
        "peak_memory": after.peak_memory / MB,
        "extra_memory": (after.peak_memory - before.memory) / MB,
    }
