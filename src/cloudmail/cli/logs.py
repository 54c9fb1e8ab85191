"""The programs' logging. The library itself configures none."""

import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated, Literal

from typer import Option

from cloudmail.providers.registry import sdk_loggers
from cloudmail.scrub import printable
from cloudmail.settings import one_of, setting

Format = Literal["plain", "text", "json"]
LogFormat = Annotated[str | None, Option(metavar="FORMAT", help="text or json. [default: text]")]

_FORMATS: tuple[Format, ...] = ("text", "json")
_SDKS = {"azure", "imapclient", "msal", "psycopg", "requests", "sqlalchemy", "urllib3", *sdk_loggers()}
_FIELDS = ("mail_id", "outcome", "attempts", "error", "tenant", "gateway_key")


class _Handler(logging.Handler):
    def __init__(self, style: Format) -> None:
        super().__init__()
        self._style = style

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.partition(".")[0] in _SDKS:
            return
        try:
            # Looked up each time, since a progress bar takes it over to keep lines above itself.
            sys.stderr.write(self._line(record) + "\n")
            sys.stderr.flush()
        except Exception:
            self.handleError(record)

    def _line(self, record: logging.LogRecord) -> str:
        level, message = record.levelname.lower(), record.getMessage()
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        if self._style == "json":
            fields = {name: value for name in _FIELDS if (value := getattr(record, name, None)) is not None}
            return json.dumps({"time": time, "level": level, "message": message, **fields}, default=str)
        return printable(f"{level}: {message}" if self._style == "plain" else f"{time} {level:<7} {message}")


def log_format_of(given: str | None) -> Format:
    return setting("log_format", given, one_of(*_FORMATS), _FORMATS[0])


def set_up_logging(style: Format) -> None:
    # The documented way to spare each line a search for its caller, which no format shows.
    logging._srcfile = None  # noqa: SLF001
    logging.basicConfig(handlers=[_Handler(style)], level=logging.WARNING, force=True)
    logging.getLogger("cloudmail").setLevel(logging.WARNING if style == "plain" else logging.INFO)


@contextmanager
def on_each_outcome(advance: Callable[[int], None]) -> Iterator[None]:
    """Call `advance` for each outcome of a mail that is logged during the block."""

    def note(record: logging.LogRecord) -> bool:
        if hasattr(record, "outcome"):
            advance(1)
        return True

    logger = logging.getLogger("cloudmail")
    logger.addFilter(note)
    try:
        yield
    finally:
        logger.removeFilter(note)
