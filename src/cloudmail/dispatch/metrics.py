"""Prometheus metrics, in a registry of their own so that they never clash with the application's."""

import threading
import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from cloudmail.dispatch.router import Router
from cloudmail.errors import CloudMailError
from cloudmail.stores.base import Backlog, Store

_FRESH_FOR = 2
_WAIT_FOR_STORE = 2


class Metrics:
    def __init__(self, store: Store, routes: Router) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(_Gauges(store, routes))
        self._mails = Counter("cloudmail_mails", "Mails by outcome.", ["outcome"], registry=self.registry)
        for outcome in ("sent", "deferred", "failed", "expired"):
            self._mails.labels(outcome)  # A counter that appears at 1 shows no increase.
        self._delivery_seconds = Histogram(
            "cloudmail_delivery_seconds",
            "Time from due to delivered.",
            ["priority"],
            buckets=(0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800, 7200, 86400),
            registry=self.registry,
        )
        self.relay_seconds = Histogram(
            "cloudmail_relay_seconds",
            "Time in one relay call.",
            ["relay"],
            buckets=(0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60),
            registry=self.registry,
        )

    def outcome(self, outcome: str, priority: str, seconds_since_due: float) -> None:
        self._mails.labels(outcome).inc()
        if outcome == "sent":
            self._delivery_seconds.labels(priority).observe(max(seconds_since_due, 0))


class _Gauges(Collector):
    """Asks the store when scraped, so that a dispatcher that nobody watches makes no requests for it."""

    def __init__(self, store: Store, routes: Router) -> None:
        self._store = store
        self._routes = routes
        self._backlog: Backlog | None = None
        self._asked_at = -float(_FRESH_FOR)
        self._asking: threading.Thread | None = None
        self._lock = threading.Lock()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        paused = GaugeMetricFamily(
            "cloudmail_relay_paused", "1 while the relay is paused.", labels=["relay", "position"]
        )
        for position, route in enumerate(self._routes.all, 1):
            paused.add_metric([route.name, str(position)], route.pause.reason is not None)
        yield paused

        backlog = self._fresh_backlog()
        yield GaugeMetricFamily("cloudmail_store_up", "1 if the store told its backlog.", backlog is not None)
        if backlog is not None:
            waiting = GaugeMetricFamily("cloudmail_backlog", "Mails that have not ended.", labels=["priority"])
            for priority, count in backlog.waiting.items():
                waiting.add_metric([priority], count)
            yield waiting
            age = backlog.oldest_due_seconds or 0
            yield GaugeMetricFamily("cloudmail_oldest_due_age_seconds", "How long the oldest due mail has waited.", age)

    def _fresh_backlog(self) -> Backlog | None:
        """A scrape must answer during an outage too, so a slow store is left to finish in the background."""
        with self._lock:
            if not (self._asking and self._asking.is_alive()) and time.monotonic() - self._asked_at >= _FRESH_FOR:
                self._asked_at = time.monotonic()
                self._asking = threading.Thread(target=self._ask, name="cloudmail-metrics", daemon=True)
                self._asking.start()
            asking = self._asking
        if asking:
            asking.join(_WAIT_FOR_STORE)
        return self._backlog

    def _ask(self) -> None:
        try:
            self._backlog = self._store.backlog()
        except CloudMailError:
            self._backlog = None
