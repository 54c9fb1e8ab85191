from email import headerregistry
from email.utils import formataddr

import pytest

from cloudmail.errors import InvalidMessageError
from cloudmail.mail.address import Address, distinct_emails, parse_addresses
from cloudmail.mail.message import MailMessage
from tests.providers.outgoing import ANN, BOB


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (f" {ANN}\n", [Address(ANN)]),
        (f"<{ANN}>", [Address(ANN)]),
        (f"{ANN},{BOB};", [Address(ANN), Address(BOB)]),
        (f"{ANN},\n {BOB}, ", [Address(ANN), Address(BOB)]),
        (f"Doe, Ann <{ANN}>, Roe, Bob <{BOB}>", [Address(ANN, "Doe, Ann"), Address(BOB, "Roe, Bob")]),
        (rf'"Ann \"A;\" <x>" <{ANN}>; {BOB}', [Address(ANN, 'Ann "A;" <x>'), Address(BOB)]),
        (f"Ann (Sales, North) <{ANN}>", [Address(ANN, "Ann (Sales, North)")]),
        (f"{ANN} (Ann Doe)", [Address(ANN, "Ann Doe")]),
        (f"{ANN} <{ANN}>", [Address(ANN, ANN)]),
        (f"Dinner @ Ann's <{ANN}>", [Address(ANN, "Dinner @ Ann's")]),
        (headerregistry.Address("Ann", addr_spec=ANN), [Address(ANN, "Ann")]),
        (iter([ANN, Address(BOB, "Bob")]), [Address(ANN), Address(BOB, "Bob")]),
        ("", []),
    ],
)
def test_addresses_are_read_as_people_write_them(given, expected):
    assert list(parse_addresses("to", given)) == expected


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("Ann.O'Neil+tag@EXAMPLE.com", "Ann.O'Neil+tag@example.com"),
        ("root@localhost", "root@localhost"),
        ("zoë@MÜNCHEN.example", "zoë@xn--mnchen-3ya.example"),
        ('"ann doe"@example.com', '"ann doe"@example.com'),
        ("ann@[192.0.2.1]", "ann@[192.0.2.1]"),
    ],
)
def test_only_the_domain_is_normalised(given, kept):
    assert parse_addresses("to", given) == (Address._trusted(kept),)


@pytest.mark.parametrize(
    "given",
    [
        "ann",
        "ann@",
        "@example.com",
        "ann@example",
        "ann@example..com",
        "ann..doe@example.com",
        f"{ANN} {BOB}",
        f"{ANN} <{BOB}>",
        f"Ann <{ANN}> Bob <{BOB}>",
        f"Ann <{ANN}",
        f"ann, {BOB}",
        f"{ANN}\r\nRCPT TO:<{BOB}>",
        f"Ann\nDoe <{ANN}>",
        f"{'a' * 250}@example.com",
        "\ud800@example.com",
        ANN.encode(),
        [None],
        42,
    ],
    ids=ascii,
)
def test_what_is_not_an_address_is_refused_under_its_field(given):
    with pytest.raises(InvalidMessageError, match=r"^cc: "):
        parse_addresses("cc", given)


@pytest.mark.parametrize("typo", ["bob.example.com", "bobexample.com", "BOB#EXAMPLE.COM", "bob at example.com"])
@pytest.mark.parametrize("rest", [f"Ann <{ANN}>", f'"Doe, Ann" <{ANN}>', f"Doe, Ann <{ANN}>", f"<{ANN}>"])
def test_an_address_without_its_at_sign_does_not_pass_for_a_name(typo, rest):
    with pytest.raises(InvalidMessageError, match=f"^to: '{typo}' is not a valid address"):
        parse_addresses("to", f"{BOB}, {typo}, {rest}")
    with pytest.raises(InvalidMessageError, match=f"'{typo}' is not a valid address"):
        MailMessage.from_mime(f"From: {BOB}\nTo: {typo}, {rest}\n\nHello".encode())


@pytest.mark.parametrize(
    "name", ["St.John, Ann", "Doe, Ph.D., Ann", "Acme.com, Inc.", "Example.com, Sales", "Ann, acme.com", '"a.com, B"']
)
def test_a_name_may_have_dots_and_commas(name):
    assert parse_addresses("to", f"{name} <{ANN}>") == (Address(ANN, name.strip('"')),)


def test_someone_named_twice_gets_one_copy():
    assert distinct_emails(parse_addresses("to", f"Ann@example.com, {BOB}, Ann <{ANN}>")) == ("Ann@example.com", BOB)


@pytest.mark.parametrize(
    "name", ["Jiří Novák", "Doé, Jane", "Уведомление " * 9 + "о заказе", "Zoë Smith-Jones the Third"]
)
def test_a_name_from_formataddr_is_read_as_it_was_given(name):
    assert parse_addresses("to", f"{formataddr((name, ANN))}, {BOB}") == (Address(ANN, name), Address(BOB))


@pytest.mark.parametrize(
    "name", ["=?utf-8?q?hi=0D=0AX-Evil:_1?=", "=?utf-8?b?aGk=?=", "=?utf-8?b?/w==?=", "=?utf-8?b?A?="]
)
def test_another_name_that_looks_encoded_stays_text(name):
    assert parse_addresses("to", f"{name} <{ANN}>") == (Address(ANN, name),)


def test_a_dict_is_refused_rather_than_stripped_of_its_names():
    with pytest.raises(InvalidMessageError, match="not dict"):
        parse_addresses("to", {ANN: "Ann"})
