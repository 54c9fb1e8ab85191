"""A mail's content, for as long as it waits, has failed or is kept."""

from cloudmail.features.campaigns.files import FileCache
from cloudmail.mail.mime.writer import compose
from cloudmail.payload.frames import OpenedMail, unpack
from cloudmail.rendering.renderer import Renderer
from cloudmail.stores.base import Store


def mime(store: Store, mail_id: str, renderer: Renderer, now: float) -> bytes | None:
    if (opened := open_mail(store, mail_id, now)) is None:
        return None
    return bytes(compose(renderer.render(opened.message), opened.stamp, utf8=True, eight_bit=True))


def why_missing(mail_id: str) -> str:
    return (
        f"the content of {mail_id} is not available: it is erased on delivery unless the worker runs with "
        "--keep-bodies, and on Azure a small mail cannot be read while it waits"
    )


def open_mail(store: Store, mail_id: str, now: float) -> OpenedMail | None:
    packed = store.contents.get(mail_id, now) or store.records.payload(mail_id)
    return None if packed is None else unpack(packed, FileCache(store.contents).load)
