"""Keeping the leases of all mail in hand alive, and the relay calls within their time."""

from collections.abc import Callable
from contextlib import suppress

from cloudmail.dispatch.attempt import Attempt
from cloudmail.dispatch.clock import Clock
from cloudmail.dispatch.leased import LeasedMail
from cloudmail.dispatch.options import Options
from cloudmail.dispatch.scheduler import Scheduler
from cloudmail.dispatch.shutdown import Shutdown
from cloudmail.dispatch.store_health import STORE_ERRORS, StoreHealth
from cloudmail.errors import LeaseLostError, SingleMailError


def keep_leases(
    scheduler: Scheduler,
    options: Options,
    health: StoreHealth,
    on_abandoned: Callable[[Attempt], None],
    shutdown: Shutdown,
    clock: Clock,
) -> None:
    while not shutdown.ends_within(min(options.visibility_timeout / 8, options.time_limit() / 2, 1)):
        for attempt in scheduler.running():
            if attempt.enforce_deadline(clock.monotonic()):
                on_abandoned(attempt)
        asked: set[LeasedMail] = set()
        while not shutdown.is_over and (mail := _next_to_renew(scheduler, asked)):
            asked.add(mail)
            asked_at = clock.monotonic()
            try:
                with suppress(LeaseLostError, SingleMailError):
                    mail.renew()
                health.answered()
            except STORE_ERRORS:
                health.unanswered(asked_at)
                break


def _next_to_renew(scheduler: Scheduler, asked: set[LeasedMail]) -> LeasedMail | None:
    """Mail in a relay call always comes first: only there does a lapsed lease mean a second copy."""
    mails = (*(attempt.mail for attempt in scheduler.running()), *scheduler.waiting())
    return next((mail for mail in mails if mail.share_left < 2 / 3 and not mail.is_lost and mail not in asked), None)
