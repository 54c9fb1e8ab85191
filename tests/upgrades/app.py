"""An application that any release can run: `app.py STORE QUEUE COUNT`. It prints the ids of its mail, by kind."""

import json
import random
import sys
from datetime import timedelta

import sqlalchemy

from cloudmail import Attachment, EmailClient, MailMessage


def mail(to, **fields):
    return MailMessage(sender="shop@example.com", to=f"{to}@example.com", **fields or {"subject": to, "text": "Hi"})


store, queue, count = sys.argv[1:]
client = EmailClient(store, queue=queue)
noise = Attachment("noise.bin", random.Random(0).randbytes(100_000))
reset = mail("late", template="password_reset", context={"url": "https://example.com/reset"})
ids = {
    "plain": client.send_many(mail(f"plain{number}") for number in range(int(count))),
    "large": [client.send(mail("large", subject="Large", text="Hi", attachments=[noise]), priority="low")],
    "late": [client.send(reset, render="dispatch", priority="high")],
    "keyed": list({client.send(mail("keyed"), idempotency_key="once") for _ in range(2)}),
    "deferred": [client.send(mail("deferred"))],
    "unknown": [client.send(mail("unknown"))],
    "cancelled": [client.send(mail("cancelled"), send_at=timedelta(hours=1))],
}
assert client.cancel(*ids["cancelled"])
if store.startswith(("sqlite", "postgresql")):
    with sqlalchemy.create_engine(store.replace("postgresql:", "postgresql+psycopg:")).begin() as connection:
        ids["joined"] = [client.send(mail("joined"), transaction=connection)]
print(json.dumps(ids))
