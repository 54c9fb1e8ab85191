"""Reading a mail back with Python's parser, which shares no code with our writer."""

import email
import email.policy
import re
from email.header import decode_header

from tests.providers.outgoing import outgoing


def written(**fields):
    return outgoing(**fields).as_bytes()


def parse(data):
    return email.message_from_bytes(data, policy=email.policy.default)


def unfolded(data, name):
    """A header as it stands in the bytes."""
    return re.sub(r"\r\n(?=[ \t])", "", dict(parse(data).raw_items())[name])


def mailboxes(data, name):
    """(name, address) pairs. Against RFC 2047 the parser keeps the space between encoded words, so join them first."""
    value = unfolded(data, name)
    names = [decode_header(run)[0][0].decode() for run in re.findall(_ENCODED_RUN, value)]
    header = email.policy.default.header_factory(name, re.sub(_ENCODED_RUN, '"=?"', value))
    return [(names.pop(0) if box.display_name == "=?" else box.display_name, box.addr_spec) for box in header.addresses]


def body(data, subtype):
    return parse(data).get_body([subtype]).get_content().replace("\r\n", "\n")


def structure(part):
    """Such as `alternative(plain, html)`."""
    children = ", ".join(map(structure, part.iter_parts())) if part.get_content_maintype() == "multipart" else ""
    return part.get_content_subtype() + (f"({children})" if children else "")


def assert_legal(data):
    assert data.isascii()
    assert data.endswith(b"\r\n")
    for line in data.split(b"\r\n"):
        assert len(line) <= 998
        assert not re.search(b"[\r\n\0]", line)
    assert not [defect for part in parse(data).walk() for defect in part.defects]


_ENCODED_RUN = r"=\?utf-8\?b\?[^?]*\?=(?: =\?utf-8\?b\?[^?]*\?=)*"
