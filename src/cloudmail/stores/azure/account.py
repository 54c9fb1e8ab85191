"""Where a storage account is, and how to sign in to it."""

import re
from base64 import b64decode
from dataclasses import dataclass, field
from urllib.parse import SplitResult, urlsplit

from azure.core.credentials import AzureNamedKeyCredential, AzureSasCredential, TokenCredential

from cloudmail.errors import ConfigurationError

Credential = AzureNamedKeyCredential | AzureSasCredential | TokenCredential

_EMULATOR_PORTS = {"blob": 10000, "queue": 10001, "table": 10002}
_EMULATOR_ACCOUNT = "devstoreaccount1"
# Every Azurite has this key, and Microsoft publishes it.
_EMULATOR_KEY = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="


@dataclass(frozen=True, repr=False)
class Account:
    endpoints: dict[str, str]
    """By service. A connection string may leave out those that it has no use for."""
    credential: Credential | None
    """None stands for `DefaultAzureCredential`."""
    secrets: list[str] = field(default_factory=list)


def parse_account(text: str, credential: TokenCredential | None) -> Account:
    account = _from_url(text) if re.match("https?://", text) else _from_connection_string(text)
    if "queue" not in account.endpoints:
        raise ConfigurationError("the store's connection string needs QueueEndpoint, or AccountName and no endpoint")
    for endpoint in account.endpoints.values():
        _split(endpoint)
    if account.credential is not None:
        if credential is not None:
            raise ConfigurationError("the store has a key or signature of its own: leave out either that or credential")
        return account
    if not all(endpoint.startswith("https://") for endpoint in account.endpoints.values()):
        raise ConfigurationError("the store has no AccountKey or SharedAccessSignature, and an identity needs https")
    if credential is not None and not (hasattr(credential, "get_token") or hasattr(credential, "get_token_info")):
        raise ConfigurationError(f"credential must come from azure.identity, not be a {type(credential).__name__}")
    return Account(account.endpoints, credential)


def _from_url(text: str) -> Account:
    url = _split(text)
    endpoints = _siblings(url)
    if not endpoints:
        raise ConfigurationError("the store's URL must be https://ACCOUNT.queue.core.windows.net, with no queue name")
    return _with_signature(endpoints, url.query) if url.query else Account(endpoints, None)


def _from_connection_string(text: str) -> Account:
    pairs = (part.partition("=") for part in text.split(";"))
    settings = {key.strip().lower(): value.strip() for key, _, value in pairs}
    if settings.get("usedevelopmentstorage", "").lower() == "true":
        local = {name: f"http://127.0.0.1:{port}/{_EMULATOR_ACCOUNT}" for name, port in _EMULATOR_PORTS.items()}
        return Account(local, AzureNamedKeyCredential(_EMULATOR_ACCOUNT, _EMULATOR_KEY))

    name = settings.get("accountname")
    endpoints = {service: url.rstrip("/") for service in _EMULATOR_PORTS if (url := settings.get(f"{service}endpoint"))}
    if "queue" in endpoints and ".queue." in endpoints["queue"]:
        endpoints = _siblings(_split(endpoints["queue"])) | endpoints
    elif name and not endpoints:
        scheme, suffix = settings.get("defaultendpointsprotocol", "https"), settings.get("endpointsuffix")
        endpoints = {each: f"{scheme}://{name}.{each}.{suffix or 'core.windows.net'}" for each in _EMULATOR_PORTS}

    if signature := settings.get("sharedaccesssignature"):
        return _with_signature(endpoints, signature.removeprefix("?"))
    if (key := settings.get("accountkey")) is None:
        return Account(endpoints, None)
    try:
        is_whole = bool(name and b64decode(key, validate=True))
    except ValueError:
        is_whole = False
    if not name or not is_whole:
        raise ConfigurationError(
            "the store's connection string needs AccountName and a whole AccountKey: copy it again"
        )
    return Account(endpoints, AzureNamedKeyCredential(name, key), [key])


def _with_signature(endpoints: dict[str, str], signature: str) -> Account:
    return Account(endpoints, AzureSasCredential(signature), re.findall(r"\bsig=([^&]+)", signature))


def _siblings(url: SplitResult) -> dict[str, str]:
    """Derive every service's endpoint from one.

    Azure names the service in the host, after the account and any DNS zone. Azurite names the account in the path,
    and has three ports in a row.
    """
    host = re.fullmatch(r"([^.]+(?:\.z\d+)?(?:\.privatelink)?)\.(?:blob|queue|table)\.(.+)", url.netloc, re.IGNORECASE)
    path = url.path.strip("/")
    if host and not path:
        return {name: f"{url.scheme}://{host[1]}.{name}.{host[2]}" for name in _EMULATOR_PORTS}
    if not host and url.port and path and "/" not in path:
        address, shift = url.netloc.rpartition(":")[0], url.port - _EMULATOR_PORTS["queue"]
        return {name: f"{url.scheme}://{address}:{port + shift}/{path}" for name, port in _EMULATOR_PORTS.items()}
    return {}


def _split(text: str) -> SplitResult:
    try:
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and "@" not in url.netloc:
            return url
    except ValueError:
        pass
    raise ConfigurationError("an endpoint of the store is not a valid http or https URL")
