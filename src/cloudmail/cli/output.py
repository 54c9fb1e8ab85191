"""Records, for people and for scripts."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import datetime

from cloudmail.model.record import MailRecord
from cloudmail.scrub import printable

_COLUMNS = "{:<33}  {:<10}  {:<8}  {:>5}  {:<19}  {:<28}  {}"


def as_json(value: object) -> str:
    return json.dumps(value, default=lambda item: item.isoformat() if isinstance(item, datetime) else asdict(item))


def print_json_array(records: Iterable[MailRecord]) -> None:
    """One record a line, as they come, so that a million of them need no memory."""
    separator = "["
    for record in records:
        print(separator, as_json(record), sep="\n", end="")
        separator = ","
    print("[]" if separator == "[" else "\n]")


def print_table(records: Iterable[MailRecord]) -> int:
    count = 0
    for count, record in enumerate(records, 1):
        if count == 1:
            print(_COLUMNS.format("ID", "STATE", "PRIORITY", "TRIES", "CREATED (UTC)", "TO", "SUBJECT"))
        first, *others = record.recipients or [""]
        to = f"{first} +{len(others)}" if others else first
        cells = (record.state, record.priority, record.attempts, f"{record.created_at:%Y-%m-%d %H:%M:%S}", to)
        print(printable(_COLUMNS.format(record.id, *cells, record.subject[:80]).rstrip()))
        if record.last_error and record.state != "sent":
            print(f"    {printable(record.last_error)}")
    return count


def print_record(record: MailRecord) -> None:
    fields = asdict(record)
    fields["recipients"] = [f"{address}  {outcome}" for address, outcome in record.recipients.items()]
    fields["tags"] = [f"{key}={value}" for key, value in record.tags.items()]
    print_fields({name.replace("_", " "): value for name, value in fields.items()})


def print_fields(fields: Mapping[str, object]) -> None:
    width = max(map(len, fields))
    for name, value in fields.items():
        items = value if isinstance(value, list) else [] if value in (None, "") else [value]
        for number, item in enumerate(items):
            text = f"{item:%Y-%m-%d %H:%M:%S} UTC" if isinstance(item, datetime) else str(item)
            print(f"{'' if number else name:<{width}}  {printable(text)}")


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"
