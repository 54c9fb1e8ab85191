"""`cloudmail stats`."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated

from typer import Option

from cloudmail import EmailAdmin, QueueStats
from cloudmail.cli import output
from cloudmail.cli.program import Json, Queue, Store, existing_admin
from cloudmail.scrub import printable


def stats(
    causes: Annotated[bool, Option("--causes", help="Group failed and retrying mail by its error instead.")] = False,
    as_json: Json = False,
    store: Store = None,
    queue: Queue = None,
) -> None:
    """Show what waits and has failed, what is paused, which workers are alive, and how much quota is used."""
    with existing_admin(store, queue) as admin:
        if causes:
            _print_causes(admin, as_json)
        elif as_json:
            print(output.as_json(admin.stats()))
        else:
            _print_stats(admin.stats())


def _print_stats(found: QueueStats) -> None:
    now, age = datetime.now(UTC), found.oldest_due_seconds
    day = sum((Counter(hour.counts) for hour in found.hours if hour.start > now - timedelta(days=1)), Counter[str]())
    output.print_fields(
        {
            **{f"waiting, {priority}": count for priority, count in found.waiting.items()},
            "oldest due": "none" if age is None else output.duration(age),
            "failed": found.failed,
            "last 24 hours": ", ".join(f"{count:,} {outcome}" for outcome, count in day.most_common()),
            "paused": [f"{priority}, for {_since(since, now)}" for priority, since in found.pauses.items()]
            + [f"campaign {name}" for name in found.paused_campaigns],
            "quota": [
                f"{quota.used:,} of {quota.quota:,} in {output.duration(quota.window_seconds)} at {quota.relay}"
                for quota in found.quotas
            ],
            "workers": list(_workers(found, now)) or None,
        }
    )
    if found.workers is None:
        print("\nWith CLOUDMAIL_TABLE=false, workers, pauses and counts cannot be seen.")
    elif not found.workers:
        print("\nMail is waiting, and no worker is alive." if any(found.waiting.values()) else "\nNo worker is alive.")


def _workers(found: QueueStats, now: datetime) -> Iterator[str]:
    for worker in found.workers or ():
        yield f"{worker.host}, process {worker.pid}, version {worker.version}, seen {_since(worker.last_seen, now)} ago"
        for relay in worker.relays:
            yield f"  {relay.name}: {f'paused: {relay.paused}' if relay.paused else 'ok'}"


def _since(then: datetime, now: datetime) -> str:
    return output.duration(max((now - then).total_seconds(), 0))


def _print_causes(admin: EmailAdmin, as_json: bool) -> None:
    causes = admin.causes()
    if as_json:
        print(output.as_json(causes))
    elif not causes:
        print("No mail has failed or is being retried.")
    else:
        print(f"{'FAILED':>8}  {'RETRYING':>8}  CAUSE")
        for each in causes:
            print(f"{each.failed:>8,}  {each.retrying:>8,}  {printable(each.cause)}")
