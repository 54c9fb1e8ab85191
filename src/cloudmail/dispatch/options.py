"""The dispatcher's settings, once resolved."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from cloudmail.settings import DAY, per_second, seconds, seconds_between, setting, truth, whole_number

_USUAL_TIME_LIMIT = 300

_PARSERS: dict[str, Callable[[Any], object]] = {
    "threads": whole_number(1, 1000),
    "batch_size": whole_number(1, 32),
    "visibility_timeout": seconds_between(0.1, 7 * DAY),
    "max_attempts": whole_number(1),
    "retry_delay": seconds_between(0, 7 * DAY),
    "relay_timeout": seconds_between(0.1, DAY),
    "rate": per_second,
    "retention": seconds,
    "keep_bodies": seconds,
    "suppress_bounces": truth,
    "health_port": whole_number(0, 65535),
    "health_host": str,
}


@dataclass(frozen=True, kw_only=True)
class Options:
    threads: int = 8
    batch_size: int = 32
    visibility_timeout: float = 60
    max_attempts: int = 30
    retry_delay: float = 10
    relay_timeout: float | None = None
    rate: float | None = None
    retention: float = 30 * DAY
    keep_bodies: float = 0
    suppress_bounces: bool = False
    health_port: int | None = None
    health_host: str = "127.0.0.1"

    @classmethod
    def resolve(cls, given: Mapping[str, object]) -> Self:
        values: dict[str, Any] = {
            field.name: setting(field.name, given[field.name], _PARSERS[field.name], field.default)
            for field in fields(cls)
        }
        return cls(**values)

    def time_limit(self, longest_sound_call: float = 0) -> float:
        """Return the seconds after which a call is hung. The default cuts no time-out of the relay's own short."""
        return self.relay_timeout or max(_USUAL_TIME_LIMIT, longest_sound_call)
