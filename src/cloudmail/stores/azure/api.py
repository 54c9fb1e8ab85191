"""The SDK's clients, and the one way in which they are called."""

from __future__ import annotations

import os
import random
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from azure.core.exceptions import AzureError, ClientAuthenticationError, HttpResponseError, ResourceExistsError
from azure.storage.queue import QueueClient

from cloudmail.errors import CloudMailError, ConfigurationError, SingleMailError, StoreError
from cloudmail.lazy import lazy
from cloudmail.model.header import PRIORITIES, Priority
from cloudmail.scrub import scrub
from cloudmail.stores.azure.account import Account, Credential
from cloudmail.stores.azure.transport import Transport
from cloudmail.stores.base import is_patient
from cloudmail.stores.tuning import Tuning

if TYPE_CHECKING:
    from azure.core.paging import ItemPaged
    from azure.data.tables import TableClient
    from azure.storage.blob import ContainerClient

T = TypeVar("T")

API_VERSION = "2025-11-05"  # Azurite refuses the SDK's own default, which is always ahead of it.
TABLE = "cloudmail"
WITHOUT_TABLE = ". To run on the queue and the blobs alone, with no pause or suppression, set CLOUDMAIL_TABLE=false"

_RETRY_DELAYS = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_WAIT_WHILE_BUSY, _WHILE_BUSY = 300.0, 2.0
_RESOURCE_MISSING = ("QueueNotFound", "ContainerNotFound", "TableNotFound")
_RESOURCE_EXISTS = ("QueueAlreadyExists", "ContainerAlreadyExists", "TableAlreadyExists")
_ABOUT_ONE_ROW_OR_BLOB = (
    *("EntityTooLarge", "PropertyValueTooLarge", "TooManyProperties", "InvalidInput", "OutOfRangeInput"),
    *("RequestBodyTooLarge", "BlobArchived", "BlobBeingRehydrated", "InvalidBlobType", "LeaseIdMissing"),
)


class RefusedError(StoreError):
    """Azure answered, and the same request would draw the same answer."""

    def __init__(self, message: str, status: int = 0, code: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.code = code

    @property
    def is_missing(self) -> bool:
        """Whether Azure itself says that there is no such thing. A proxy's own 404 has no code, and proves nothing."""
        return self.code.endswith("NotFound")


class _BusyError(StoreError):
    """Azure answered that it is throttling, or has a passing fault."""


class _RefusedMailError(RefusedError, SingleMailError):
    """Azure refuses what concerns one mail, and would serve any other."""


class Clients:
    """The clients of one process. Each is built when first needed, since most senders only ever use one queue."""

    def __init__(self, account: Account, name: str, transport: Transport, home: Clients | None = None) -> None:
        self._account = account
        self._name = name
        self._home = home
        self._of_queues: dict[str, Clients] = {}
        self.transport = transport

    def of_queue(self, name: str) -> Clients:
        """Return the clients of any queue of the account, which share these ones' sockets and credential."""
        return self._of_queues.get(name) or self._of_queues.setdefault(
            name, Clients(self._account, name, self.transport, self)
        )

    @lazy
    def queues(self) -> dict[Priority, QueueClient]:
        return {
            priority: QueueClient(
                self._endpoint("queue"), queue_for(self._name, priority), api_version=API_VERSION, **self._options
            )
            for priority in PRIORITIES
        }

    @lazy
    def container(self) -> ContainerClient:
        from azure.storage.blob import ContainerClient

        return ContainerClient(self._endpoint("blob"), self._name, api_version=API_VERSION, **self._options)

    @lazy
    def table(self) -> TableClient:
        from azure.data.tables import TableClient

        return TableClient(self._endpoint("table"), TABLE, **self._options)

    @lazy
    def _options(self) -> dict[str, Any]:
        if self._home:
            return self._home._options
        credential: Credential | None = self._account.credential
        if credential is None:
            from azure.identity import DefaultAzureCredential

            try:
                credential = DefaultAzureCredential()
            except (ValueError, OSError) as error:
                raise ConfigurationError(f"an AZURE_ variable of the identity is wrong: {scrub(str(error))}") from None
        return {"credential": credential, "transport": self.transport, "retry_total": 0, "use_env_settings": False}

    def _endpoint(self, service: str) -> str:
        if service not in self._account.endpoints:
            advice = WITHOUT_TABLE if service == "table" else ""
            raise StoreError(f"the store's connection string has no {service.title()}Endpoint: add it{advice}")
        return self._account.endpoints[service]


class AzureApi:
    """Makes requests with short retries, and turns the SDK's errors into ours.

    With a `home`, which serves another queue of the account, it uses that one's connections.
    """

    def __init__(self, account: Account, name: str, tuning: Tuning, home: AzureApi | None = None) -> None:
        self.name = name
        self.tuning = tuning
        self._home = home
        self.url = account.endpoints["queue"]
        self.has_seen_table = False
        """From then on a missing table is an outage, and no longer that of a new account."""
        self._account = account
        self._by_process: dict[int, Clients] = {}

    @property
    def clients(self) -> Clients:
        """A forked child must not share its parent's sockets: it would read the answers to the parent's requests."""
        if self._home:
            return self._home.clients.of_queue(self.name)
        pid = os.getpid()
        return self._by_process.get(pid) or self._by_process.setdefault(
            pid, Clients(self._account, self.name, Transport(self.tuning.azure_timeout))
        )

    def close(self) -> None:
        if clients := self._by_process.pop(os.getpid(), None):
            clients.transport.disconnect()

    def call(self, what: str, request: Callable[[], T], *, create: Callable[[], None] | None = None) -> T:
        """Make a request, again if the answer was lost or Azure was busy, so it may take effect more than once.

        `create` makes the queue, container or table if the request finds it missing.
        """
        began_at, delays, retry_for = time.monotonic(), iter(_RETRY_DELAYS), self.tuning.azure_retry_for
        while True:
            try:
                return request()
            except AzureError as cause:
                error = self._translate(what, cause)
            except (CloudMailError, MemoryError):
                raise
            except Exception as cause:
                # The SDK raises all sorts over a reply that is not Azure's, such as a proxy's own page, and quotes it.
                reason = str(cause) if isinstance(cause, OSError) else f"unreadable reply ({type(cause).__name__})"
                error = StoreError(f"could not {what} at {self.url}: {scrub(reason, self._account.secrets)}")
            if isinstance(error, RefusedError):
                if create is None or error.code not in _RESOURCE_MISSING:
                    raise error
                create()
                create = None
                continue
            is_waited_out = isinstance(error, _BusyError) and is_patient.get()
            delay = next(delays, _WHILE_BUSY if is_waited_out else retry_for) * random.uniform(1, 1.2)
            if time.monotonic() + delay > began_at + (_WAIT_WHILE_BUSY if is_waited_out else retry_for):
                raise error
            time.sleep(delay)

    def read(self, what: str, request: Callable[[], T]) -> T | None:
        """As `call`, with None where there is no such thing."""
        try:
            return self.call(what, request)
        except RefusedError as error:
            is_lost = error.code == "TableNotFound" and self.has_seen_table
            if error.is_missing and not is_lost:
                return None
            raise

    def pages(self, what: str, listing: Callable[[], ItemPaged[T]]) -> Iterator[list[T]]:
        def fetch(token: str | None) -> tuple[list[T], str | None]:
            pages: Any = listing().by_page(token)
            return list(next(pages, ())), pages.continuation_token

        token = None
        while found := self.read(what, partial(fetch, token)):
            page, token = found
            yield page
            if not token:
                return

    def create(self, what: str, request: Callable[[], object]) -> None:
        try:
            self.call(f"create {what}", request)
        except RefusedError as error:
            if error.code not in _RESOURCE_EXISTS:
                advice = f"{what} is missing, so run `cloudmail setup` as someone who may create it. {error}"
                raise RefusedError(advice, error.status, error.code) from None

    def _translate(self, what: str, cause: AzureError) -> StoreError:
        # The rest of the SDK's text quotes the response, which can quote the request.
        detail = scrub(str(cause.message).partition("\n")[0], self._account.secrets)
        failure = f"could not {what} at {self.url}"
        status = cause.status_code if isinstance(cause, HttpResponseError) else None
        if status is None and isinstance(cause, ClientAuthenticationError):
            return RefusedError(f"{failure}: no Azure identity gave a token. {detail}", 401)
        if status is None or (status < 300 and not isinstance(cause, ResourceExistsError)):  # "Queue exists" is a 204.
            return StoreError(f"{failure}: {detail}")
        code = _error_code(cause)
        if status >= 500 or status in (408, 429):
            return _BusyError(f"{failure}: {status} {code}")
        advice = " `cloudmail doctor` names the key or role that is missing." if status in (401, 403) else ""
        kind = _RefusedMailError if code in _ABOUT_ONE_ROW_OR_BLOB else RefusedError
        return kind(f"{failure}: {status} {code}. {detail}{advice}", status, code)


def _error_code(error: AzureError) -> str:
    """The SDK sets none when a row's insert is refused, and only quotes the reply."""
    if code := getattr(error, "error_code", None):
        return str(getattr(code, "value", code))
    quoted = re.search(r'"code"\s*:\s*"(\w+)"', str(error))
    return quoted[1] if quoted else ""


def queue_for(name: str, priority: Priority) -> str:
    return name if priority == "normal" else f"{name}-{priority}"
