"""Shared documents, as rows of the ledger's table in a partition of their own."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from cloudmail.errors import NotSetUpError
from cloudmail.stores.azure.api import TABLE, AzureApi, RefusedError
from cloudmail.stores.azure.table import delete_entity, in_range, query_pages, write_entity
from cloudmail.stores.base import Document

PARTITION = "_documents"  # No queue's name has an underscore.


class AzureDocuments:
    def __init__(self, api: AzureApi) -> None:
        self._api = api

    def get(self, key: str) -> Document | None:
        with self._table_required():
            entity = self._api.read(f"read table {TABLE}", partial(self._api.clients.table.get_entity, PARTITION, key))
        return None if entity is None else _document(entity)

    def put(self, key: str, text: str, replaces: Document | None) -> bool:
        entity = {"PartitionKey": PARTITION, "RowKey": key, "value": text}
        with self._table_required():
            return write_entity(self._api, entity, None if replaces is None else replaces.version) is not None

    def delete(self, key: str, document: Document) -> bool:
        with self._table_required():
            return delete_entity(self._api, PARTITION, key, document.version)

    def starting_with(self, prefix: str) -> dict[str, Document]:
        with self._table_required():
            pages = query_pages(self._api, in_range(PARTITION, prefix, f"{prefix}~"))
            return {entity["RowKey"]: _document(entity) for page in pages for entity in page}

    @contextmanager
    def _table_required(self) -> Iterator[None]:
        """Mail with `ledger=False` needs no table, so one that is missing or forbidden is no outage."""
        advice = f"run `cloudmail setup`, and let workers read and write the table {TABLE}"
        if not self._api.has_table_endpoint:
            raise NotSetUpError(f"the store's connection string has no TableEndpoint: add it, {advice}")
        try:
            yield
        except RefusedError as error:
            if error.status not in (403, 404):
                raise
            raise NotSetUpError(f"Azure answered {error.status} {error.code}: {advice}") from None


def _document(entity: Any) -> Document:
    return Document(str(entity.get("value", "")), str(entity.metadata["etag"]))
