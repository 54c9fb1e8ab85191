"""Shared documents, as rows of the ledger's table in a partition of their own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from cloudmail.errors import NotSetUpError
from cloudmail.stores.azure.api import TABLE, AzureApi, RefusedError
from cloudmail.stores.azure.table import (
    delete_entities,
    in_range,
    is_conflict,
    joined_text,
    query_pages,
    split_text,
    submit,
    write_entity,
    write_operation,
)
from cloudmail.stores.base import Document, DocumentWrite

PARTITION = "_documents"  # No queue's name has an underscore.


class AzureDocuments:
    def __init__(self, api: AzureApi) -> None:
        self._api = api

    def get(self, key: str) -> Document | None:
        with self._table_required():
            entity = self._api.read(f"read table {TABLE}", partial(self._api.clients.table.get_entity, PARTITION, key))
        return None if entity is None else _document(entity)

    def put(self, writes: Sequence[DocumentWrite]) -> bool:
        with self._table_required():
            if len(writes) == 1:
                return write_entity(self._api, *_entity_and_etag(writes[0])) is not None
            try:
                submit(self._api, [write_operation(*_entity_and_etag(write)) for write in writes])
            except RefusedError as error:
                if is_conflict(error):
                    return False
                raise
            return True

    def delete(self, keys: Sequence[str]) -> None:
        with self._table_required():
            delete_entities(self._api, PARTITION, keys)

    def between(self, first: str, last: str, page_size: int = 1000) -> Iterator[dict[str, Document]]:
        with self._table_required():
            for page in filter(None, query_pages(self._api, in_range(PARTITION, first, last), size=page_size)):
                yield {entity["RowKey"]: _document(entity) for entity in page}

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


def _entity_and_etag(write: DocumentWrite) -> tuple[dict[str, Any], str | None]:
    entity = {"PartitionKey": PARTITION, "RowKey": write.key, **split_text(write.text)}
    return entity, None if write.replaces is None else write.replaces.version


def _document(entity: Any) -> Document:
    return Document(joined_text(entity), str(entity.metadata["etag"]))
