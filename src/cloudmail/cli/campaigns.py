"""`cloudmail campaigns`."""

from typing import Annotated

from typer import Argument

from cloudmail import Campaign, EmailAdmin
from cloudmail.cli import output
from cloudmail.cli.program import Json, Queue, Store, existing_admin
from cloudmail.errors import CampaignError
from cloudmail.scrub import printable

_COLUMNS = "{:<9}  {:>9}  {:>9}  {:>9}  {:>7}  {:>7}  {:<16}  {}"


def campaigns(
    name: Annotated[str | None, Argument(metavar="[NAME]")] = None,
    as_json: Json = False,
    store: Store = None,
    queue: Queue = None,
) -> None:
    """List the campaigns, the newest first, or show one's counts by state and by event."""
    with existing_admin(store, queue) as admin:
        if name is not None and as_json:
            print(output.as_json(existing_campaign(admin, name)))
        elif name is not None:
            _print_one(existing_campaign(admin, name))
        elif as_json:
            output.print_json_array(admin.campaigns())
        else:
            _print_all(list(admin.campaigns()))


def existing_campaign(admin: EmailAdmin, name: str) -> Campaign:
    if (campaign := admin.campaign(name)) is None:
        raise no_such_campaign(name)
    return campaign


def no_such_campaign(name: str) -> CampaignError:
    return CampaignError(f"this queue has no campaign {name!r}: `cloudmail campaigns` lists them")


def waiting_in(campaign: Campaign) -> int:
    return campaign.counts["pending"] + campaign.counts["processing"]


def _print_one(campaign: Campaign) -> None:
    counts = {name: f"{count:,} ({count / campaign.total:.1%})" for name, count in campaign.counts.items() if count}
    fields = {"name": campaign.name, "state": campaign.state, "created at": campaign.created_at}
    output.print_fields({**fields, "total": f"{campaign.total:,}", **counts})


def _print_all(found: list[Campaign]) -> None:
    heads = ("STATE", "TOTAL", "WAITING", "SENT", "FAILED", "BOUNCED", "CREATED (UTC)", "NAME")
    print(_COLUMNS.format(*heads) if found else "There is no campaign.")
    for each in found:
        counts = (each.total, waiting_in(each), *(each.counts[name] for name in ("sent", "failed", "bounced")))
        cells = (each.state, *(f"{count:,}" for count in counts), f"{each.created_at:%Y-%m-%d %H:%M}", each.name)
        print(printable(_COLUMNS.format(*cells)))
