"""Telling a notice in free words from other mail, and finding the words that matter in it."""

import re

from cloudmail.bounces.parts import Parts
from cloudmail.model.causes import ADDRESS
from cloudmail.model.diagnosis import has_reply_code, proves_no_such_address, wording
from cloudmail.model.events import EventKind

_DAEMON = wording(r"mail(?:er)?[ _-]?daemon|post[ _-]?master|mail deliver\w+ (?:sub)?(?:system|service)|^<>$")
_FAILURE_SUBJECT = wording(
    r"^\W*(?:undeliver|returned (?:mail|to sender)|failure (?:notice|delivery)|non[ -]?deliver|unzustellbar)",
    r"^\W*(?:(?:e-?mail|mail|message) )?delivery (?:status|fail|error|problem|report|notification|has failed)",
    r"^\W*(?:mail (?:system error|failure|could not be)|message (?:not delivered|undeliverable)|permanent delivery)",
)
_REPLY_SUBJECT = wording(
    r"^\W*(?:re|fwd?|aw|wg|odp)\s*:", r"^\W*(?:auto\w*[ -]?(?:reply|respon|antwort)|out of (?:the )?office)"
)
_AWAY = wording(r"\bout of (?:the )?office\b|\bon (?:vacation|holiday|leave)\b|\bI(?: am|'m| will be) (?:away|back)\b")
_FAILURE = wording(
    r"\b(?:undeliver\w+|fail(?:ed|ure)|error|rejected|returned mail|bounce[ds]?)\b",
    r"\b(?:not|unable to|n't(?: able to)?)(?: yet)?(?: be(?:en)?)? (?:deliver|reach)",
    r"unzustellbar|nicht zugestellt|non remis|nedoručiteln|(?:配信|送信|配送)でき",
)
_DELAY = wording(
    r"\b(?:warning (?:message )?only|only a (?:temporary )?(?:warning|delay)|not yet been delivered|still undelivered)",
    r"\b(?:will (?:keep trying|retry|be retried|continue)|(?:do not|don't|no) need to re-?send)",
)
_DELAY_SUBJECT = wording(r"^\W*warning\b", r"\bdelay")
_GIVEN_UP = wording(r"\b(?:permanent (?:error|failure)|given up|giving up|not going to try again)")
_COMPLAINT_SUBJECT = wording(r"^complaint about message from")


def is_daemon(sender: str) -> bool:
    return bool(_DAEMON.search(sender))


def is_from_a_server(parts: Parts) -> bool:
    """An automatic reply has a bounce's other marks: the empty return path and `Auto-Submitted`."""
    subject = parts.header("Subject")
    if _REPLY_SUBJECT.search(subject) or _AWAY.search(parts.prose) or "X-Autoreply" in parts.message:
        return False
    return (
        is_daemon(parts.header("From"))
        or "X-Failed-Recipients" in parts.message
        or bool(_FAILURE_SUBJECT.search(subject))
    )


def is_complaint(parts: Parts) -> bool:
    """Outlook.com reports spam in a form of its own."""
    return (
        bool(_COMPLAINT_SUBJECT.search(parts.header("Subject"))) and "x-hmxmroriginalrecipient" in parts.quoted.lower()
    )


def kind_of_failure(parts: Parts) -> EventKind | None:
    subject, words = parts.header("Subject"), " ".join(parts.prose.split())
    if (_DELAY.search(words) or _DELAY_SUBJECT.search(subject.partition(":")[0])) and not _GIVEN_UP.search(words):
        return "delayed"
    return "bounced" if _FAILURE.search(f"{subject} {words}") or has_reply_code(words) else None


def has_words(diagnostic: str) -> bool:
    return bool(re.search(r"[^\W\d]{3}", ADDRESS.sub("", diagnostic)))


def gist(prose: str) -> str:
    """Pick the paragraph that gives the cause. A notice may go on to quote the body, which no record may hold."""
    paragraphs = [" ".join(text.split()) for text in re.split(r"\n\s*\n", prose, maxsplit=50)[:50] if text.strip()]
    for is_the_cause in (has_reply_code, proves_no_such_address):
        if found := next(filter(is_the_cause, paragraphs), None):
            return found
    named_at = next((at for at, text in enumerate(paragraphs) if ADDRESS.search(text)), 0)
    return " ".join(paragraphs[named_at : named_at + 2])
