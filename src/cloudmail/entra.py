"""Access tokens from Microsoft Entra ID, for servers that take one in place of a password."""

import os
from typing import TYPE_CHECKING

from cloudmail.errors import ConfigurationError
from cloudmail.scrub import scrub

if TYPE_CHECKING:
    from azure.core.credentials import TokenCredential


class EntraTokens:
    """Calling it gives a token that is valid now, from `DefaultAzureCredential`, which caches and renews them."""

    def __init__(self, scope: str) -> None:
        self._scope = scope
        self._by_process: dict[int, TokenCredential] = {}  # A forked child must not use its parent's connections.

    def __call__(self) -> str:
        from azure.core.exceptions import AzureError
        from azure.identity import DefaultAzureCredential

        try:
            if (pid := os.getpid()) not in self._by_process:
                self._by_process[pid] = DefaultAzureCredential()
            return self._by_process[pid].get_token(self._scope).token
        except (AzureError, ValueError, OSError) as error:
            raise ConfigurationError(
                "no Azure identity gave a token for ?auth=entra: use a managed identity, or set AZURE_TENANT_ID, "
                "AZURE_CLIENT_ID and AZURE_CLIENT_SECRET. " + scrub(str(error), [os.environ.get("AZURE_CLIENT_SECRET")])
            ) from None
