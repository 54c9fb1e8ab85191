"""What a mail knows of an attachment that a download link has replaced."""

from msgspec import Struct


class Link(Struct, frozen=True):
    file: str
    """The name under which the store keeps it."""
    size: int
    mail_id: str
    """Of the mail that the link was made for. A resent mail has the same link."""
    expiry: int
    """For how many seconds after sending it works."""
