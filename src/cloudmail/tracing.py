"""OpenTelemetry spans from `send()` to the relay call, where the `otel` extra is installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer


@contextmanager
def send_span(queue: str) -> Iterator[dict[str, str]]:
    """Yield the trace context that the mail carries to the dispatcher."""
    carrier: dict[str, str] = {}
    if not _is_on():
        yield carrier
        return
    from opentelemetry.trace import SpanKind
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    attributes = {"messaging.system": "cloudmail", "messaging.destination.name": queue}
    with _tracer().start_as_current_span("cloudmail send", kind=SpanKind.PRODUCER, attributes=attributes):
        TraceContextTextMapPropagator().inject(carrier)
        yield carrier


@contextmanager
def relay_span(mail_id: str, carrier: dict[str, str]) -> Iterator[None]:
    if not _is_on():
        yield
        return
    from opentelemetry.trace import SpanKind, StatusCode
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    with _tracer().start_as_current_span(
        "cloudmail relay",
        context=TraceContextTextMapPropagator().extract(carrier),
        kind=SpanKind.CONSUMER,
        attributes={"messaging.system": "cloudmail", "messaging.message.id": mail_id},
        record_exception=False,  # A relay's own exception may quote a secret, so only its type is kept.
        set_status_on_exception=False,
    ) as span:
        try:
            yield
        except BaseException as error:
            span.set_status(StatusCode.ERROR, type(error).__name__)
            raise


def _is_on() -> bool:
    """The API alone records nothing, and its empty spans would still cost more than building the mail."""
    if not _is_installed():
        return False
    from opentelemetry import trace

    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


@cache
def _is_installed() -> bool:
    return find_spec("opentelemetry") is not None and find_spec("opentelemetry.trace") is not None


@cache
def _tracer() -> "Tracer":
    from opentelemetry import trace

    return trace.get_tracer("cloudmail")
