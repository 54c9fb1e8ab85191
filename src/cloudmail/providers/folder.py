"""Writing mail to a folder instead of sending it."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from cloudmail.errors import RelayUnavailableError
from cloudmail.providers.base import OutgoingMail, RelayResult
from cloudmail.providers.profile import Profile


class FolderRelay:
    """Writes each mail to `PATH/ID.eml`, which any mail program opens. The file appears whole or not at all."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()

    @property
    def _profile(self) -> Profile:
        return Profile(name=str(self), account=str(self), drops_repeats=True, check=self._check)

    def relay(self, mail: OutgoingMail) -> RelayResult:
        # The id comes out of the store, and must not be able to name another folder.
        name = f"{quote(mail.id, safe='')}.eml"
        with self._draft(mail._wire()) as draft:
            mail._cancellation.check()
            draft.replace(self.path / name)
            _sync_folder(self.path)
        return RelayResult(provider_id=name)

    def __repr__(self) -> str:
        return f"FolderRelay({str(self.path)!r})"

    def __str__(self) -> str:
        return f"file:{self.path}"

    def _check(self) -> str:
        with self._draft([b"\r\n"]):
            return "the folder can be written"

    @contextmanager
    def _draft(self, pieces: Iterable[bytes]) -> Iterator[Path]:
        draft = self.path / f".{secrets.token_hex(8)}.part"
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with draft.open("xb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            yield draft
        except OSError as error:
            raise RelayUnavailableError(
                f"the folder {self.path} cannot be written ({error.strerror}): check its path, permissions and space"
            ) from None
        finally:
            with suppress(OSError):
                draft.unlink()


def _sync_folder(path: Path) -> None:
    """Make the new name survive a power cut. Windows and some network file systems have no way to ask for that."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
