"""What an action has to report. It travels in a cookie, since a link with it in could be forged."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress

import msgspec
from msgspec import Struct
from werkzeug.wrappers import Request, Response

_COOKIE = "cloudmail_notice"
_LONGEST = 1200


class Notice(Struct, frozen=True):
    text: str
    is_done: bool = True


def leave(request: Request, response: Response, notice: Notice) -> None:
    short = Notice(notice.text.encode()[:_LONGEST].decode(errors="ignore"), notice.is_done)
    value = urlsafe_b64encode(msgspec.json.encode(short)).decode()
    response.set_cookie(_COOKIE, value, max_age=60, path=request.root_path or "/", httponly=True, samesite="Strict")


def waiting(request: Request) -> Notice | None:
    with suppress(KeyError, ValueError, msgspec.DecodeError):
        return msgspec.json.decode(urlsafe_b64decode(request.cookies[_COOKIE]), type=Notice)
    return None


def clear(request: Request, response: Response) -> None:
    response.delete_cookie(_COOKIE, path=request.root_path or "/")
