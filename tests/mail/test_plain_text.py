"""The text part reads as the page looks."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cloudmail.rendering.plain_text import html_to_text

URL = "https://e.test/a"
A = f'<a href="{URL}">'


def lines(html):
    return html_to_text(html).splitlines()


def table(*rows, attributes=""):
    return f"<table {attributes}>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


@pytest.mark.parametrize("attributes", ["", 'role="presentation"'])
@pytest.mark.parametrize("cell", ["%s", "<p>%s</p>", "\n <div> %s </div>\n", "<h4>%s</h4>", table("<td>%s")])
def test_a_receipt_keeps_its_rows_and_columns(cell, attributes):
    rows = [("Item", "Qty", "Price"), ("Green tea", "2", "$10")]
    cells = ["".join(f"<td>{cell % text}</td>" for text in row) for row in rows]
    receipt = table(*cells, f"<td colspan=2>{cell % 'Total'}<td>{cell % '$20'}", attributes=attributes)
    assert lines(receipt) == ["Item       Qty  Price", "Green tea  2    $10", "Total           $20"]


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (table("<td rowspan=2>Mon<td>Tea", "<td>Cake", "<td>Tue<td>Pie"), ["Mon  Tea", "     Cake", "Tue  Pie"]),
        (table("<td>a<td rowspan=0>b<td>c", "<td>d<td>e"), ["a  b  c", "d     e"]),
        (table("<td>a<td>b<td>c", "<td colspan=2>Grand total<td>9"), ["a  b         c", "Grand total  9"]),
        (table("<td>a<td>b", "<td colspan=100>A long note"), ["a  b", "A long note"]),
        (table("<td>a<td align=right>5", "<td>b<td style='text-align:right'>100"), ["a    5", "b  100"]),
        (table("<td><p>Tea<p>Green<td>5", "<td>Pie<td>7"), ["Tea    5", "Green", "Pie    7"]),
        (table("<td>緑茶<td>5", "<td>Cafe\u0301s<td>7"), ["緑茶   5", "Cafe\u0301s  7"]),
        (table("<td>a<td>&nbsp;<td>b", "<td colspan=3>&nbsp;", "<td><td><td>c"), ["a  b", "   c"]),
        (table("<td>a<td hidden>no<td>b", "<td colspan=x>c<td colspan=-1>d"), ["a  b", "c  d"]),
        ("<table><tfoot><td>c<td>3<tbody><tr hidden><td>no<tr><td>b<td>2<thead><th>a<th>1", ["a  1", "b  2", "c  3"]),
        (table("<th>From<th>To", "<td>Ann<br>Brno<td>Bob<br>Oslo"), ["From  To", "Ann   Bob", "Brno  Oslo"]),
        (table("<td><p>a</p>" + table("<td>b<td>c") + "<p>d</p>"), ["a", "", "b  c", "", "d"]),
        (table("<td>Ann<br>Brno<td>Bob<br>Oslo"), ["Ann", "Brno", "", "Bob", "Oslo"]),
        (table("<th><img alt=Photo><th><h2>News</h2>Text"), ["Photo", "", "News", "", "Text"]),
        (table("<td colspan=2><p>a<p>b", "<td>c<td>d"), ["a", "", "b", "c  d"]),
        (table("<td style='display: block'>a<td style='display: block'>b"), ["a", "b"]),
        ("<div style='display: table-cell'>a</div><i style='display: table-cell'>b</i>", ["a b"]),
        (table("<td>a", "<td>b", attributes="role=presentation"), ["a", "", "b"]),
    ],
)
def test_data_is_set_in_columns_and_a_layout_is_read_cell_by_cell(html, expected):
    assert lines(html) == expected


@pytest.mark.parametrize(
    ("html", "text"),
    [
        (f"{A}\n  Reset\n</a>", f"Reset: {URL}"),
        (f"{A}&nbsp; <b> Reset </b>&emsp;</a>", f"Reset: {URL}"),
        (f"See{A} this </a>now, or <b>{A}that</a></b>.", f"See this ({URL}) now, or that ({URL})."),
        (f"Hello<br>{A}Reset:</a><br>Bye", f"Hello\nReset: {URL}\nBye"),
        (f"&zwnj;{A}Reset</a>&nbsp;&zwnj;", f"Reset: {URL}"),
        (f"{A}One</a>{A}Two</a>", f"One ({URL}) Two ({URL})"),
        (f"{A}{table('<td><p>Buy</p>')}</a>Bye", f"Buy: {URL}\n\nBye"),
        (f"<!--[if mso]><v:rect>Buy</v:rect><![endif]--><![if !mso]>{A}Buy</a><![endif]>", f"Buy: {URL}"),
        (f"{A}<img src=x></a>", URL),
        (f"a{A} </a>{A}<b hidden>no</b></a>b", "a b"),
        (f"{A}https://e.test/<wbr>a </a>", URL),
        (f"{A}Open</a><p hidden>{URL}</p>", f"Open: {URL}"),
        ('<a href=" https://e.test/\na b ">Open</a>', "Open: https://e.test/a%20b"),
        ('<a href="tel:+1555">+1 555</a> <a href="mailto:a@e.test?subject=x">a@e.test</a>', "+1 555 a@e.test"),
        ('<a href="mailto:a@e.test">Write</a> <a href="javascript:go()">Go</a>', "Write (a@e.test) Go"),
    ],
)
def test_a_link_is_followed_by_its_address(html, text):
    assert html_to_text(html) == text + "\n"


@pytest.mark.parametrize(
    "style",
    [
        *("display: block; display: none", "DISPLAY:none!important; display:block", "visibility: hidden"),
        *("opacity: 0.0", "max-height: 0px; overflow: hidden", "font-size: 0", "font-size: 1px", "font: 0/0 a"),
    ],
)
def test_a_hidden_preheader_is_left_out(style):
    assert lines(f'<div style="{style}">No <b style="font-size: 2em">no</b></div>Body') == ["Body"]


@pytest.mark.parametrize(
    "html",
    [
        '<p style="display: none; display: block">Yes',
        '<p style="mso-hide: all; opacity: 0.5; max-height: 0">Yes',
        "<p style=\"background: url('a;display:none')\">Yes",
        '<div style="font-size: 0"><p style="font-size: 14px">Yes',
        '<div style="font-size: 0"><p style="font: bold 14px/0 Arial">Yes',
        '<div style="font-size: 0"><img alt="Yes">',
        '<div style="visibility: hidden">No<p style="visibility: visible">Yes',
    ],
)
def test_what_only_seems_hidden_is_kept(html):
    assert lines(html) == ["Yes"]


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<ul><li>a<br>b<ul><li><p>c</ul><li>d</ul>e", "  * a\n    b\n      + c\n  * d\n\ne"),
        (
            "<ol type=A start=26><li>a<li>b</ol><ol style='list-style: lower-roman' start=4><li>c",
            " Z. a\nAA. b\n\niv. c",
        ),
        ("<ol><li>a</li><ol><li>b</ol><li>c", " 1. a\n     1. b\n 2. c"),
        ("<ul style='list-style: none'><li>a<li>b", "a\nb"),
        ("<ul><li style='display: inline'>a<li style='display: inline-block'>b", "a b"),
        ("a<pre>\n  b  <b>c</b>\n\n\n\td</pre>e", "a\n\n  b  c\n\n\n\td\n\ne"),
        ("<p style='white-space: pre-line'>a   b\n c", "a b\nc"),
        ("a <br> b<br><br><br><br>c<div>d<br></div>e", "a\nb\n\nc\nd\ne"),
        ("<div>&zwnj;&nbsp;&#847;</div><p>a<p>&nbsp;<p>b&shy;c", "a\n\nbc"),
        ("<blockquote><p>a<p>b</blockquote><q>c</q>", '> a\n>\n> b\n\n"c"'),
        ("(<img alt=Acme>)<img alt=Shop>now<img alt=no width=1 height=1><img src=x>.", "(Acme) Shop now."),
        ("<button>Yes</button><input type=submit value=No><input type=hidden value=x>", "Yes No"),
        ("<input type=checkbox checked>Done", "[x] Done"),
        ("<s> $<b>20</b> each </s>$10", "~~$20 each~~ $10"),
        ("<div style='display: flex'><span>Total</span><span>$5</span></div>", "Total $5"),
        ("<b style='padding: 0 8px'>Qty</b>2<b style='margin: 8px 0'>0</b>", "Qty 20"),
        ("<title>No</title><body>a</body></html>b", "ab"),
        ("<?xml version='1.0' encoding='iso-8859-1'?><meta charset=iso-8859-1>ž", "ž"),
        ("", ""),
    ],
)
def test_text_keeps_the_shape_of_the_page(html, text):
    assert html_to_text(html) == text + "\n"


@pytest.mark.parametrize("opening", ["<div>", "<font>", "<blockquote>", "<ul><li>", "<table><tr><td>"])
def test_tags_that_are_never_closed_lose_no_text_and_add_little(opening):
    text = html_to_text(f"{opening}word " * 1500)
    assert text.count("word") == 1500
    assert max(map(len, text.replace("word ", "").splitlines())) < 200


def test_one_outsize_cell_does_not_pad_every_row():
    assert len(html_to_text(table(f"<td>{'a' * 100_000}<td>b", *["<td>c<td>d"] * 100))) < 120_000


TAGS = ["<table>", "<tr>", "<td>", "<th rowspan=2>", "<td colspan=3 align=right>", "<caption>", "</table>", "<p>"]
TAGS += ["<ol>", "<li>", "</ol>", "<br>", "<pre>", "</pre>", "<blockquote>", A, "</a>", "<s>", "</s>", "<img>", " "]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*TAGS, *[None] * 8]), max_size=40))
def test_every_visible_word_is_written_once(pieces):
    text = html_to_text("".join(piece or f"w{number}w" for number, piece in enumerate(pieces)))
    assert all(text.count(f"w{number}w") == 1 for number, piece in enumerate(pieces) if piece is None)
    assert all(line == line.rstrip() for line in text.splitlines())
