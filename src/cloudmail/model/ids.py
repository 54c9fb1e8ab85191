"""A mail's id: 32 hexadecimal digits, behind a `u` if no record tracks it."""

import re
import secrets
from hashlib import sha256

ID_PATTERN = r"\Au?[0-9a-f]{32}\Z"
UNTRACKED = "u"


def new_id(now: float) -> str:
    """Ids that sort by time keep a database's inserts on a few pages of its index."""
    return f"{int(now * 1000):012x}{secrets.token_hex(10)}"


def keyed_id(queue: str, key: str) -> str:
    return sha256(f"{queue}\0{key}".encode()).hexdigest()[:32]


def is_id(text: object) -> bool:
    return isinstance(text, str) and re.match(ID_PATTERN, text) is not None


def is_tracked(mail_id: str) -> bool:
    return not mail_id.startswith(UNTRACKED)
