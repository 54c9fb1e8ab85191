"""What queueing a campaign came to."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CampaignResult:
    """`skipped` counts the mails whose address was repeated, suppressed, or already queued or sent."""

    queued: int
    skipped: int
    in_doubt: tuple[str, ...] = ()
    """Those of the skipped who may or may not have had the content that was cancelled."""
