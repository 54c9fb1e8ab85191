"""Which attachments become links, and what the mail says of them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudmail import Attachment, ConfigurationError, EmailClient, InvalidMessageError, MailMessage
from cloudmail.mail.mime.writer import compose
from cloudmail.payload.packing import new_stamp
from cloudmail.settings import byte_count
from cloudmail.testing import capture
from tests.dispatch.rig import ANN
from tests.links.samples import BIG, CONTENT, big_mail, paths_in


def linked(message, render="now", **options):
    with capture() as outbox:
        EmailClient(**options).send(message, render=render)
    return outbox[0]


def templated(language):
    context = {"url": "https://example.com"}
    return MailMessage(
        sender=ANN, to=ANN, template="password_reset", context=context, language=language, attachments=BIG
    )


@given(st.lists(st.integers(1000, 60_000), max_size=8))
def test_the_largest_go_first_and_no_more_than_it_takes_to_fit(sizes):
    original = big_mail(attachments=[Attachment(f"{at}.bin", CONTENT[:size]) for at, size in enumerate(sizes)])
    sent = linked(original)
    kept, moved = [len(file.content) for file in sent.attachments], sorted(link.size for link in sent._links)
    wire = compose(sent, new_stamp(sent, sent.id, 0)).size
    assert (sorted(kept) + moved, wire <= 50_000, len(paths_in(sent.text))) == (sorted(sizes), True, len(moved))
    assert wire + moved[0] * 1.4 > 50_000 if moved else sent == original


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (big_mail(), "works for 14 days"),
        (big_mail(text=None), "works for 14 days"),
        (big_mail(html="<p>Hi</p>"), "works for 14 days"),
        (big_mail(text=None, html='<HTML LANG="cs-CZ"><body>Ahoj</BODY></HTML>'), "platí 14 dní"),
        (big_mail(headers={"Content-Language": "cs"}), "platí 14 dní"),
        (templated("cs_CZ"), "platí 14 dní"),
        (templated("de"), "works for 14 days"),
    ],
)
def test_each_body_names_the_file_its_size_and_how_long_the_link_works(message, words):
    sent = linked(message)
    bodies = [body for body in (sent.text, sent.html) if body is not None]
    assert len(bodies) == (2 if message.template or (message.text and message.html) else 1)
    for body in bodies:
        assert (f"{BIG.filename} (100 kB)" in body, words in body, len(paths_in(body))) == (True, True, 1)
        assert "/files/" not in body.lower().partition("</body>")[2] + body.partition('class="footer"')[2]


def test_a_name_stays_text_and_the_list_goes_where_the_html_says():
    file = Attachment("<b>&'x.zip", bytes(1_250_000))
    sent = linked(big_mail(html="<p>A</p><!-- cloudmail:downloads --><p>B</p>", attachments=file), link_expiry="36h")
    assert ("<b>" in sent.html, sent.html.endswith("<p>B</p>")) == (False, True)
    assert ("<b>&'x.zip (1.2 MB)" in sent.text, "36 hours" in sent.text) == (True, True)


def test_inline_images_finished_mime_and_late_rendering_go_unchanged():
    inline = big_mail(html='<img src="cid:a">', attachments=Attachment("a.png", CONTENT, content_id="a"))
    finished = MailMessage.from_mime(bytes(compose(big_mail(), new_stamp(big_mail(), "", 0))))
    assert (linked(inline), linked(finished).data) == (inline, finished.data)
    assert linked(templated("en"), render="dispatch").attachments == (BIG,)


def test_the_limit_on_size_counts_linked_files():
    with pytest.raises(InvalidMessageError, match="too large"):
        linked(big_mail(), max_size=100_000)


@pytest.mark.parametrize("name", ["CLOUDMAIL_PUBLIC_URL", "CLOUDMAIL_SECRET"])
def test_it_needs_a_public_url_and_a_secret_at_once(monkeypatch, sqlite_url, name):
    monkeypatch.delenv(name)
    with pytest.raises(ConfigurationError, match=f"link_over needs {name},"):
        EmailClient(sqlite_url)


@pytest.mark.parametrize(
    "options", [{"link_over": 20}, {"link_over": "20 apples"}, {"link_expiry": 0}, {"ledger": False}]
)
def test_a_bad_setting_is_named(azure_url, options):
    with pytest.raises(ConfigurationError, match=next(iter(options))):
        EmailClient(azure_url, **options)


def test_sizes_are_read_as_people_write_them():
    sizes = {"20MB": 20e6, " 20 mb": 20e6, "20M": 20e6, "1.5GB": 1.5e9, "25MiB": 25 * 2**20, 5000: 5000, "5000B": 5000}
    assert {given: byte_count(given) for given in sizes} == sizes
