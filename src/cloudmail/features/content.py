"""A mail's content, for as long as it waits, has failed or is kept: to show it, and to send it anew."""

import sys
from dataclasses import replace
from datetime import UTC, datetime

from cloudmail.errors import NotResentError
from cloudmail.features.campaigns.files import FileCache
from cloudmail.features.links.files import claim_of, is_whole
from cloudmail.mail.address import Address
from cloudmail.mail.message import MailMessage
from cloudmail.mail.mime.writer import compose
from cloudmail.mail.readdress import as_new, readdressed
from cloudmail.model import ids
from cloudmail.model.record import FINAL, MailRecord
from cloudmail.payload.frames import OpenedMail, unpack
from cloudmail.payload.packing import Options, pack
from cloudmail.rendering.renderer import Renderer
from cloudmail.rendering.unsubscribe_link import without_unsubscribe_link
from cloudmail.stores.base import Store


def mime(store: Store, mail_id: str, renderer: Renderer, now: float) -> bytes | None:
    if (opened := _open(store, mail_id, now)) is None:
        return None
    return bytes(compose(renderer.render(opened.message), opened.stamp, utf8=True, eight_bit=True))


def resend(
    store: Store, mail_id: str, record: MailRecord | None, to: tuple[Address, ...], key: str | None, now: float
) -> str:
    """Queue the content as a new mail, with the old one's priority and expiry."""
    if record and record.state not in FINAL and not to:
        raise NotResentError(f"{mail_id} is {record.state}, so it is still going to be sent")
    if record and record.expires_at and record.expires_at <= datetime.fromtimestamp(now, UTC):
        raise NotResentError(f"{mail_id} has expired, so it must not be delivered now")
    if (opened := _open(store, mail_id, now)) is None:
        raise NotResentError(why_missing(mail_id))
    message = opened.message
    if to:
        message = readdressed(_without_link(message) if record and record.campaign else message, to)
    message = as_new(message)
    options = Options(record.priority if record else "normal", None, record.expires_at if record else None, "dispatch")
    new_id = ids.id_for(store.queue, key, now, is_tracked=ids.is_tracked(mail_id))
    if not all(is_whole(store.contents, link) for link in message._links):
        raise NotResentError(f"the files that {mail_id} links to are deleted, so a new mail's links would be dead")
    mail = pack(message, new_id, options, now, sys.maxsize, {})
    claims = {name: claim for link in message._links for name, claim in claim_of(link, mail).items()}
    store.put([replace(mail, contents=claims)])
    return new_id


def _without_link(message: MailMessage) -> MailMessage:
    """Take out a campaign's unsubscribe link, with which another reader would unsubscribe the first."""
    if (link := message.unsubscribe) is None:
        return message
    text, html = (body and without_unsubscribe_link(body, link) for body in (message.text, message.html))
    return message._with(unsubscribe=None, text=text, html=html)


def why_missing(mail_id: str) -> str:
    return (
        f"the content of {mail_id} is not available: it is erased on delivery unless the worker runs with "
        "--keep-bodies, and on Azure a small mail cannot be read while it waits"
    )


def _open(store: Store, mail_id: str, now: float) -> OpenedMail | None:
    packed = store.contents.get(mail_id, now) or store.payload(mail_id)
    return None if packed is None else unpack(packed, FileCache(store.contents).load)
