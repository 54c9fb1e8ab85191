"""The mail of an imaginary shop."""

import random

from cloudmail import Attachment, MailMessage
from demo.provider import EVENTS, REFUSALS

SENDER = "Acme <hello@acme.example>"

_NAMES = ["ann", "ben", "chloe", "dev", "eva", "femi", "greta", "hiro", "ines", "jane", "karel", "lena", "omar", "pat"]
_DOMAINS = dict.fromkeys(["example.com", "example.org", "example.net"], 40) | dict.fromkeys([*REFUSALS, *EVENTS], 1)

chance = random.Random(7)


def address(number=""):
    return f"{chance.choice(_NAMES)}{number}@{chance.choices(list(_DOMAINS), list(_DOMAINS.values()))[0]}"


def order_mail(to=None):
    """Return a mail of some kind, and its priority."""
    to, order = to or address(), str(chance.randrange(1000, 9999))
    kind = chance.choice(["reset", "invoice", "shipping", "shipping"])
    if kind == "reset":
        context = {"url": f"https://acme.example/reset?token={chance.getrandbits(64):x}", "valid_minutes": 30}
        return MailMessage(
            sender=SENDER, to=to, template="password_reset", context=context, tags={"kind": kind}
        ), "high"
    subject = f"Your invoice for order {order}" if kind == "invoice" else f"Order {order} is on its way"
    return MailMessage(
        sender=SENDER,
        to=to,
        subject=subject,
        text=f"{subject}. Thank you for shopping with us.",
        html=f"<h2>{subject}</h2><p>Thank you for shopping with us.</p>",
        attachments=[Attachment(f"invoice-{order}.pdf", bytes(48_000))] * (kind == "invoice"),
        tags={"kind": kind, "order": order},
    ), "normal"


def newsletter(subject, count):
    for number in range(count):
        yield MailMessage(sender=SENDER, to=address(number), subject=subject, text="What is new at Acme this month.")
