"""Whether a mail server's words prove that an address does not exist.

Only a third of permanent failures mean that. Suppressing a customer wrongly is the worse error, so a proof counts only
if the same words name no other cause.
"""

import re

from cloudmail.model.causes import ADDRESS

NO_SUCH_ADDRESS_STATUSES = ("5.1.1", "5.1.2", "5.1.3", "5.1.6", "5.1.10")

_STATUS = re.compile(r"(?<![\w.])([45]\.\d\.\d{1,3})(?!\.?\w)")
_REPLY_CODE = re.compile(r"(?<![\w.:/-])([45][0-7]\d)(?=[ :,-]|$)")
_LINK = re.compile(r"https?://\S*")
_CONSIDERED = 10_000


def wording(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_WHO = r"(?:user(?: ?name)?|recipient|rcpt|mail ?box|addressee|address|account|alias|local[ -]part|e-?mail|person)"
_WHERE = r"(?:domain(?: name)?|host(?: name)?)"
_WORD = r"[\w'-]++(?:\.[\w-]++)*+"
_MISSING = (
    r"(?:unknown|not (?:be )?found|wasn't found|couldn't be found|does ?n[o']t exists?|not exists?|no longer exists"
    r"|not known|not recogni[sz]ed|not listed in|not registered)"
)
_NO_SUCH_ADDRESS = wording(
    rf"\b(?:{_WHO}|{_WHERE})\b(?: {_WORD}){{0,6}}? {_MISSING}",
    rf"\b(?:unknown|no such|non-?exist[ae]nt|unroute?able)(?: or illegal| local| virtual| mail)? (?:{_WHO}|{_WHERE})\b",
    r"\b(?:invalid|bad|not a valid|no valid)(?: destination| final delivery)? (?:user(?:id)?|recipients?|mail ?box)\b",
    r"\b(?:user|recipient|mail ?box)(?: name| address)? (?:is )?(?:invalid|not valid)\b",
    r"\bno (?:mail ?box|user|account) (?:here|by that name|with that name|found)\b",
    r"\b(?:doesn't|does not) have an? [\w.]+ account\b",
    r"\b(?:couldn't|cannot|can't|could not|unable to) find any host\b",
    r"\brecip(?:ient)?notfound\b|\bnxdomain\b|\bnull mx\b",
    r"\b5\.1\.0 address rejected",  # Cisco's gateways.
    r"(?:benutzer|empf[äa]nger|postfach) (?:ist )?(?:unbekannt|existiert nicht)|unbekannter (?:benutzer|empf[äa]nger)",
    r"(?:utilisateur|destinataire|adresse) (?:inconnue?|introuvable|inexistante?)",
    r"(?:usuario|destinatario|buz[óo]n|utente) (?:desconocido|inexistente|no existe|sconosciuto)",
    r"(?:u[žz]ivatel|schr[áa]nka|adresa) neexistuje|nezn[áa]m[ýy] (?:u[žz]ivatel|p[řr][íi]jemce)",
    r"(?:アドレス|ユーザー?|宛先|あて先)\w{0,12}(?:見つかりません|存在しません)",
)
_ANOTHER_CAUSE = wording(
    r"\bsender(?:'s)? (?:address|domain|verif|rejected|denied|refused|unknown|is|ip|e-?mail)",
    r"\b(?:of|for|invalid|unknown|bad) sender",
    r"\bmail from\b|\bfrom address\b|\breturn[ -]path\b|\bclient host\b|\byour (?:domain|host|ip)\b",
    r"\b(?:helo|ehlo|ptr|rdns|reverse|spf|dkim|dmarc)\b",
    r"\b(?:virus|spam\w*|(?:black|block|gr[ae]y) ?list\w*|dnsbl|rbl|reputation)\b",
    r"\b(?:blocked|banned|policy|authenticat\w+|not authori[sz]ed)\b|\brelay(?:ing)? (?:access )?(?:denied|not)",
    r"\bquota\b|\b(?:mail ?box|inbox|disk) (?:is )?full\b|\btoo (?:large|big|many)\b",
    r"\b(?:temporar\w+|try again later|found, try again|timed out|servfail|suspended|mail ?loop|hop count)\b",
)


def proves_no_such_address(text: str) -> bool:
    text = _LINK.sub(" ", ADDRESS.sub("address", text[:_CONSIDERED]))  # An address or a link may hold any word.
    words = " ".join(re.sub(r"""[<>"():\[\]]""", " ", text.replace("’", "'")).split())
    statuses, codes = set(_STATUS.findall(words)), _REPLY_CODE.findall(words)
    is_temporary = (statuses or codes) and not any(code.startswith("5") for code in (*statuses, *codes))
    if is_temporary or _ANOTHER_CAUSE.search(words) or any(map(_names_another_cause, statuses)):
        return False
    return bool(statuses.intersection(NO_SUCH_ADDRESS_STATUSES) or _NO_SUCH_ADDRESS.search(words))


def has_reply_code(text: str) -> bool:
    return bool(_STATUS.search(text) or _REPLY_CODE.search(text))


def _names_another_cause(status: str) -> bool:
    """Servers use the other statuses loosely, 5.7.1 too, so there the words decide."""
    return status.startswith("4") or status in ("5.1.7", "5.1.8", "5.2.2", "5.2.3", "5.3.4", "5.4.7")
