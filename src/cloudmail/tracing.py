"""OpenTelemetry spans from `send()` to the relay call, where the `otel` extra is installed."""

from collections.abc import Iterator, Sequence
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
def relay_span(mail_ids: Sequence[str], carrier: dict[str, str]) -> Iterator[None]:
    """Trace one relay call, for one mail or a batch."""
    if not _is_on():
        yield
        return
    from opentelemetry.trace import SpanKind, StatusCode
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    name, value = ("message.id", mail_ids[0]) if len(mail_ids) == 1 else ("batch.message_count", len(mail_ids))
    with _tracer().start_as_current_span(
        "cloudmail relay",
        context=TraceContextTextMapPropagator().extract(carrier),
        kind=SpanKind.CONSUMER,
        attributes={"messaging.system": "cloudmail", f"messaging.{name}": value},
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
