"""How closely the workers of a store keep to one `?rate=`."""

from bisect import bisect_left
from contextlib import ExitStack

from benchmarks.harness.sink import FAST, Sink
from benchmarks.harness.stores import every_store, new_queue
from benchmarks.harness.trials import cloudmail

_RATE = 10
_WINDOW = 5


def together(plan, report):
    with every_store() as stores:
        for store, url in stores.items():
            results = (f"{name}: {_trial(url, plan.rated_mails, count)}" for name, count in (("one", 1), ("three", 3)))
            report.further(f"Mails in any {_WINDOW} s at `?rate={_RATE}/s`, by workers", store, "; ".join(results))


def _trial(url, mails, workers):
    queue = new_queue()
    with Sink(FAST) as sink, ExitStack() as stack:
        dispatchers = [stack.enter_context(cloudmail(url, queue)) for _ in range(workers)]
        dispatchers[0].call("set_up")
        dispatchers[0].call("time_send_many", range(mails))
        for dispatcher in dispatchers:
            dispatcher.begin("work", f"{sink.port}?rate={_RATE}/s", FAST.threads)
        sink.wait_for(mails, dispatchers)
        times = sorted(sink.verified(mails))
    counts = [bisect_left(times, at + _WINDOW) - first for first, at in enumerate(times) if at + _WINDOW <= times[-1]]
    return f"{min(counts)} to {max(counts)}"
