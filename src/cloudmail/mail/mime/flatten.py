"""The bytes of an `email.message.Message`, with its headers written by us where the email package would garble them."""

import re
from email import headerregistry
from email.errors import InvalidHeaderDefect, MessageError
from email.generator import BytesGenerator
from email.header import Header
from email.message import Message
from email.policy import Compat32
from io import BytesIO

from cloudmail.errors import InvalidMessageError
from cloudmail.mail.address import Address
from cloudmail.mail.limits import MAX_LINE, checked_line
from cloudmail.mail.mime import headers, unpack

_BREAK_THAT_IS_NO_FOLD = re.compile(r"(?>\r\n|\r|\n)(?![ \t])")
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")


class _Policy(Compat32):
    def fold_binary(self, name: str, value: object) -> bytes:
        headers.check_name(name)
        return _header(name, value).encode(errors="surrogateescape")


def flatten(message: Message) -> bytes:
    buffer = BytesIO()
    try:
        BytesGenerator(buffer, mangle_from_=False, policy=_Policy(linesep="\r\n")).flatten(message)
    except UnicodeError:
        raise InvalidMessageError(
            "the message has non-ASCII text in a part that was never encoded: use set_content, or message_from_bytes"
        ) from None
    except (MessageError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InvalidMessageError(f"the message cannot be written as MIME ({type(error).__name__})") from None
    return buffer.getvalue()


def _header(name: str, value: object) -> str:
    field = f"header {name}"
    if value is None:
        return ""
    if isinstance(value, headerregistry.AddressHeader):
        return _address_header(name, value)
    if isinstance(value, headerregistry.ParameterizedMIMEHeader):
        return headers.parameter_header(name, str(value).partition(";")[0], value.params.items())
    if isinstance(value, headerregistry.BaseHeader):
        return headers.header(name, checked_line(field, value))

    # What is left is source text: it came from a parser, or from a caller who encodes headers by hand.
    text = value.encode() if isinstance(value, Header) else str(value).rstrip("\r\n")
    if _BREAK_THAT_IS_NO_FOLD.search(text):
        raise InvalidMessageError(f"{field} has a line break in it")
    is_written = text.isascii() and ("\n" in text or "=?" in text or len(name) + 2 + len(text) <= MAX_LINE)
    if is_written or _ESCAPED_BYTE.search(text):
        return f"{name}: {text}\r\n"
    if name.lower() in ("content-type", "content-disposition"):
        return _header(name, headerregistry.HeaderRegistry()(name, text))
    return headers.header(name, checked_line(field, text))


def _address_header(name: str, value: headerregistry.AddressHeader) -> str:
    field = f"header {name}"
    # The email package drops what it cannot read, such as all after a semicolon. Only its parse tree keeps that.
    tree = vars(value)["_parse_tree"]
    is_faulty = any(isinstance(defect, InvalidHeaderDefect) for defect in tree.all_defects)
    if is_faulty and str(tree).count("@") > sum(bool(address.domain) for address in value.addresses):
        found = unpack.addresses([checked_line(field, str(tree))])
        return headers.address_header(name, unpack.deliverable(found, f"fix it in {name}"))

    words: list[str] = []
    for group in value.groups:
        if words:
            words[-1] += ","
        if group.display_name is not None:
            words += [*headers.phrase(checked_line(field, group.display_name)), ":"]
        for number, member in enumerate(group.addresses):
            if number:
                words[-1] += ","
            email = member.addr_spec if member.addr_spec.isascii() else Address(member.addr_spec).email
            words += headers.mailbox_words(Address._trusted(email, checked_line(field, member.display_name)))
        if group.display_name is not None:
            words[-1] += ";"
    return headers.fold(name, words)
