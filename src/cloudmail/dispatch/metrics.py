"""Prometheus metrics, in a registry of their own so that they never clash with the application's."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cloudmail.dispatch.gates import Gates
from cloudmail.dispatch.router import Router
from cloudmail.dispatch.store_monitor import StoreMonitor
from cloudmail.model.header import PRIORITIES


class Metrics:
    def __init__(self, store: StoreMonitor, router: Router, gates: Gates) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(_Gauges(store, router, gates))
        self._mails = Counter("cloudmail_mails", "Mails by outcome.", ["outcome"], registry=self.registry)
        for outcome in ("sent", "deferred", "failed", "expired", "cancelled"):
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
    """What is read at each scrape."""

    def __init__(self, store: StoreMonitor, router: Router, gates: Gates) -> None:
        self._store = store
        self._router = router
        self._gates = gates

    def collect(self) -> Iterator[Metric]:
        paused = GaugeMetricFamily(
            "cloudmail_relay_paused", "1 while the relay is unavailable or suspect.", labels=["relay", "position"]
        )
        for route in self._router.routes:
            paused.add_metric([route.profile.name, str(route.position + 1)], self._router.is_paused(route))
        yield paused
        yield from self._quotas()

        held = GaugeMetricFamily("cloudmail_paused", "1 while an operator has paused this mail.", labels=["priority"])
        for priority in PRIORITIES:
            held.add_metric([priority], priority in self._gates.controls.pauses)
        yield held

        backlog = self._store.backlog()
        is_up = backlog is not None and self._store.is_up()
        yield GaugeMetricFamily("cloudmail_store_up", "1 if the store can be read and written.", is_up)
        if backlog is not None:
            waiting = GaugeMetricFamily("cloudmail_backlog", "Mails that have not ended.", labels=["priority"])
            for priority, count in backlog.waiting.items():
                waiting.add_metric([priority], count)
            yield waiting
            age = backlog.oldest_due_seconds or 0
            yield GaugeMetricFamily("cloudmail_oldest_due_age_seconds", "How long the oldest due mail has waited.", age)
            events = CounterMetricFamily("cloudmail_events", "What was reported after sending.", labels=["kind"])
            for kind, count in self._store.event_totals().items():
                events.add_metric([kind], count)
            yield events

    def _quotas(self) -> Iterator[GaugeMetricFamily]:
        labels = ["relay", "position"]
        quota = GaugeMetricFamily("cloudmail_quota", "Recipients that the quota allows in its window.", labels=labels)
        used = GaugeMetricFamily("cloudmail_quota_used", "Recipients that all workers have used of it.", labels=labels)
        for route in self._router.routes:
            if route.limiter and route.limiter.limits.quota:
                values = [route.profile.name, str(route.position + 1)]
                quota.add_metric(values, route.limiter.limits.quota)
                used.add_metric(values, route.limiter.used(time.time()))
        yield from (quota, used)
