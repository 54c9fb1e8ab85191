"""`cloudmail doctor`."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import typer

from cloudmail.cli import output
from cloudmail.cli.program import FAILED, Json, Queue, Relays, Store, open_named_store
from cloudmail.errors import CloudMailError, ConfigurationError
from cloudmail.relays.choice import named_relays, to_relay
from cloudmail.relays.profile import profile_of
from cloudmail.scrub import printable
from cloudmail.settings import given_or_environment
from cloudmail.stores import base


@dataclass(frozen=True)
class Finding:
    check: str
    ok: bool | None
    """None if it could not be checked."""
    detail: str = ""
    warning: bool = False


def doctor(store: Store = None, queue: Queue = None, relay: Relays = None, as_json: Json = False) -> None:
    """Check the store, its permissions and the relays. It sends nothing, and disturbs no waiting mail."""
    findings = []
    with closing(open_named_store(store, queue)) as opened:
        for group in (_of_store(opened), _of_relays(relay, given_or_environment("store", store) is not None)):
            for finding in group:
                findings.append(finding)
                if not as_json:
                    mark = "warn" if finding.warning else {True: "ok", False: "FAIL", None: "skip"}[finding.ok]
                    print(printable(f"{mark:<4}  {finding.check}" + (f": {finding.detail}" if finding.detail else "")))
    if as_json:
        print(output.as_json(findings))
    if any(finding.ok is False for finding in findings):
        raise typer.Exit(FAILED)


def _of_store(store: base.Store) -> Iterator[Finding]:
    """The first check shows whether the store answers. If it does not, the others would only repeat that, slowly."""
    first, *others = store.checks()
    try:
        first.run()
        description = store.describe()
    except CloudMailError as error:
        yield Finding(f"{first.name} ({store.name})", False, str(error))
        yield Finding("permissions", None, "fix the store first")
        return
    yield Finding(f"{first.name} ({description.place})", True)
    if description.warning:
        yield Finding("one outbox", True, description.warning, warning=True)
    for check in others:
        try:
            check.run()
        except CloudMailError as error:
            yield Finding(check.name, False, str(error))
        else:
            yield Finding(check.name, True)


def _of_relays(urls: list[str] | None, is_store_set: bool) -> Iterator[Finding]:
    try:
        named = named_relays(urls or None, is_store_set=is_store_set)
    except ConfigurationError:
        yield Finding("relay", None, "none is set. A worker needs --relay or CLOUDMAIL_RELAY; a sender does not")
        return
    for url in named:
        name = "relay"
        try:
            profile = profile_of(to_relay(url))
            name = f"relay {profile.name}"
            if profile.check:
                yield Finding(name, True, profile.check())
            else:
                yield Finding(name, None, "it loads, and only a mail could show more of your own relay")
        except CloudMailError as error:
            yield Finding(name, False, str(error))
