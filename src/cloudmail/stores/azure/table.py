"""Conditional writes to the table."""

from collections.abc import Callable
from functools import partial
from typing import Any

from azure.core import MatchConditions

from cloudmail.stores.azure.api import TABLE, AzureApi, RefusedError


def write_entity(
    api: AzureApi, entity: dict[str, Any], etag: str | None, create: Callable[[], None] | None = None
) -> str | None:
    """Replace the row that has this `etag`, or with none insert one. Returns the new etag, or None after a conflict."""
    table = api.clients.table
    if etag is None:
        write = partial(table.create_entity, entity, response_preference="return-no-content")
    else:
        write = partial(table.update_entity, entity, **replacing(etag))
    try:
        return str(api.call(f"write table {TABLE}", write, create=create)["etag"])
    except RefusedError as error:
        if error.code == "EntityAlreadyExists" or (etag and error.status in (404, 412)):
            return None
        raise


def replacing(etag: str | None) -> dict[str, Any]:
    return {"mode": "replace", **if_match(etag)}


def if_match(etag: str | None) -> dict[str, Any]:
    return {"etag": etag, "match_condition": MatchConditions.IfNotModified}
