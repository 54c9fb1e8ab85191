"""From a leased mail to what a relay is given."""

import ctypes
import threading
from concurrent.futures import Future, wait
from contextlib import suppress

from msgspec import Struct

from cloudmail.dispatch.leased import LeasedMail
from cloudmail.errors import UnreadableMailError
from cloudmail.features.campaigns.files import FileCache
from cloudmail.features.links.files import is_whole
from cloudmail.mail.message import MailMessage
from cloudmail.model.progress import PENDING
from cloudmail.payload.frames import Packed, compress, inflated_size, open_payload, summarise, to_frames
from cloudmail.relays.base import OutgoingMail
from cloudmail.relays.cancellation import Cancellation
from cloudmail.rendering.renderer import Renderer


class RenderTimeoutError(Exception):
    """A template did not finish rendering."""


class _StopRendering(BaseException):
    """Raised inside a thread whose render was given up. No `except Exception` on its way can swallow it."""


class Prepared(Struct, frozen=True):
    outgoing: OutgoingMail
    trace: dict[str, str]
    content: Packed | None
    """The mail as it goes out, if it is to be kept."""


def prepare(
    mail: LeasedMail,
    queue: str,
    files: FileCache,
    renderer: Renderer,
    time_limit: float,
    cancellation: Cancellation,
    *,
    keep: bool,
) -> Prepared:
    """Load the mail, and render its template if it still has one."""
    payload = mail.lease.load()
    opened = open_payload(mail.header, payload, files.load)
    message, mail.summary, mail.obeys_opt_outs = opened.message, opened.summary, opened.message._obeys_opt_outs
    mail.recipients = opened.summary.recipients
    if not all(is_whole(files.contents, link) for link in message._links):
        raise UnreadableMailError("a file that the mail links to is missing, so its link would be dead")
    content = Packed(mail.header.size, payload) if keep else None
    if message.template is not None:
        message = _render_within(time_limit, renderer, message)
        mail.summary = summarise(message, opened.stamp)
        if keep:
            frames = to_frames(message, mail.summary, opened.stamp, {})
            content = Packed(inflated_size(frames), compress(frames))
    elif mail.summary.sender is None:  # An earlier release queued it.
        mail.summary = summarise(message, opened.stamp)
    outcomes = zip(opened.summary.recipients, mail.header.progress.outcomes, strict=True)
    outgoing = OutgoingMail(
        id=mail.header.id,
        message=message,
        envelope_sender=message.envelope_sender or message.sender.email,
        recipients=tuple(address for address, outcome in outcomes if outcome == PENDING),
        _stamp=opened.stamp,
        _queue=queue,
        _cancellation=cancellation,
        _is_low=mail.header.priority == "low",
    )
    return Prepared(outgoing, opened.trace, content)


def _render_within(seconds: float, renderer: Renderer, message: MailMessage) -> MailMessage:
    """Render in a thread of its own, which is ended if it overruns: an endless loop would take a core for ever."""
    rendered: Future[MailMessage] = Future()

    def render() -> None:
        with suppress(_StopRendering):
            try:
                rendered.set_result(renderer.render(message))
            except Exception as error:
                rendered.set_exception(error)

    renderer.load()  # An import is not safe to interrupt.
    thread = threading.Thread(target=render, name="cloudmail-render", daemon=True)
    thread.start()
    if wait([rendered], seconds).not_done:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_StopRendering))
        raise RenderTimeoutError(f"the template {message.template} did not finish rendering within {seconds:g} seconds")
    return rendered.result()
