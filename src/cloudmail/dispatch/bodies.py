"""What a worker does with a mail's content beyond relaying it: keeping it, and erasing it for an operator."""

import logging
from dataclasses import dataclass

from cloudmail.dispatch.clock import Clock
from cloudmail.dispatch.gates import Gates
from cloudmail.dispatch.leased import LeasedMail
from cloudmail.dispatch.store_health import STORE_ERRORS
from cloudmail.features.erasure import erase_mail
from cloudmail.model.header import Header
from cloudmail.model.progress import Progress
from cloudmail.payload.frames import Packed
from cloudmail.stores.base import Store

logger = logging.getLogger("cloudmail")


@dataclass
class Bodies:
    """Neither must stand in the way of recording an outcome, so a fault of the store is only logged."""

    store: Store
    gates: Gates
    keep_for: float
    clock: Clock
    has_erased: bool = False
    """Since the store's free space was last wiped."""

    def keep(self, header: Header, content: Packed) -> None:
        until = self.clock.time() + self.keep_for
        try:
            self.store.contents.put(header.id, content, min(until, header.expires_at or until))
        except STORE_ERRORS as error:
            logger.warning("the body of %s was not kept: %s", header.id, error, extra={"mail_id": header.id})

    def erase_if_ordered(self, mail: LeasedMail, progress: Progress) -> None:
        """Erase a mail that has ended, if an erasure was waiting for that."""
        controls, header = self.gates.controls, mail.header
        if header.created_at >= controls.last_erasure_at:
            return
        try:
            if controls.erasure.concerns(header.created_at, mail.summary or mail.lease.summary(), progress.last_error):
                erase_mail(self.store, header.id, controls.erasure)
                self.has_erased = True
        except STORE_ERRORS as error:
            logger.warning("%s is left for housekeeping to erase: %s", header.id, error, extra={"mail_id": header.id})
