import random
import re

from cloudmail import Attachment
from tests.dispatch.rig import mail

BASE = "https://mail.example.com"
CONTENT = random.Random(1).randbytes(100_001)
BIG = Attachment("Účetní závěrka.pdf", CONTENT)
MIB = 2**20
IN_THREE_CHUNKS = Attachment(BIG.filename, random.Random(2).randbytes(2 * MIB + 1))


def big_mail(subject="Big", **fields):
    return mail(subject, **{"attachments": [BIG], **fields})


def paths_in(body):
    return re.findall(rf"{BASE}(/files/[\w-]+)", body)


def sent_path(relay, at=-1):
    (path,) = paths_in(relay.calls[at].mail.message.text)
    return path


def stored(rig):
    """The kinds of what the store keeps of linked files."""
    return sorted(kind for name in rig.store.contents.ids() if (kind := name.partition("-")[0]) in ("link", "chunk"))


ONE_FILE = ["chunk", "link"]
