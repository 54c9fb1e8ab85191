"""Pausing and resuming mail, and cancelling a campaign."""

from typing import Any

from werkzeug.exceptions import NotFound

from cloudmail.model.campaign import generation_of
from cloudmail.web.console import campaigns
from cloudmail.web.console.actions.forms import Fields, Question, Report, counting
from cloudmail.web.console.visit import Visit
from cloudmail.web.console.words import count


def pause(visit: Visit, fields: Fields) -> Report:
    visit.admin.pause(**_target(fields))
    return Report(f"{_name(fields)} is paused. Every worker obeys within five seconds.", _page(visit, fields))


def resume(visit: Visit, fields: Fields) -> Report:
    visit.admin.resume(**_target(fields))
    return Report(f"{_name(fields)} is resumed.", _page(visit, fields))


def ask_to_cancel_campaign(visit: Visit, fields: Fields) -> Question:
    if fields["campaign"] not in visit.admin.campaign_names():
        raise NotFound("This queue has no such campaign.")
    generation = _generation(visit, fields)
    if (campaign := campaigns.counted(visit, fields["campaign"])) is None:
        return counting(fields["campaign"], visit.url("campaigns"))
    waiting, failed = campaign.counts["pending"] + campaign.counts["processing"], campaign.counts["failed"]
    return Question(
        title=f"Cancel {count(waiting + failed)}?",
        quote=campaign.name,
        lines=[
            f"This stops the campaign's {count(waiting, 'waiting mail')} and {count(failed, 'failed mail')} for good.",
            *["It is still running, so more go out while you decide."] * (campaign.state == "running"),
            "If it is sent again under this name, it goes only to those who have not had it.",
        ],
        button="Cancel the campaign",
        fields={"campaign": campaign.name, "generation": generation},
        is_destructive=True,
        back=visit.url("campaigns"),
    )


def cancel_campaign(visit: Visit, fields: Fields) -> Report:
    if fields["generation"] != _generation(visit, fields):
        text = f"{_name(fields)} was not cancelled. It has been sent again since the question was asked."
        return Report(text, visit.url("campaigns"), is_done=False)
    stopped = visit.admin.cancel_matching(campaign=fields["campaign"])
    return Report(f"{_name(fields)} is cancelled, which stopped {count(stopped)}.", visit.url("campaigns"))


def _generation(visit: Visit, fields: Fields) -> str:
    """Tell which sending of the campaign is the latest, so that an old form cannot cancel a corrected one."""
    newest = next(visit.admin.records(campaign=fields["campaign"], limit=1), None)
    return str(generation_of(newest.id) if newest else 0)


def _target(fields: Fields) -> dict[str, Any]:
    return {name: fields[name] or None for name in ("priority", "campaign")}


def _name(fields: Fields) -> str:
    if fields["campaign"]:
        return f"The campaign {fields['campaign']}"
    return f"Mail of {fields['priority']} priority" if fields["priority"] else "The whole queue"


def _page(visit: Visit, fields: Fields) -> str:
    return visit.url("campaigns" if fields["campaign"] else "")
