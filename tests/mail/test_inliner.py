"""Inlining adds `style` attributes with the cascade intact, and changes nothing else."""

import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cloudmail.rendering.inliner import inline_css


def inlined(page):
    return "".join(inline_css(page))


def styled(css, body):
    sheet = f"<style>{css}</style>"
    page = inlined(sheet + body)
    assert page.startswith(sheet)
    return page.removeprefix(sheet)


@pytest.mark.parametrize(
    ("css", "style"),
    [
        (
            "a{background:#0b7;background:linear-gradient(red,#064)}",
            "background: #0b7; background: linear-gradient(red,#064)",
        ),
        ("#i{color:red} .c{color:green} a{color:blue}", "color: blue; color: green; color: red"),
        ("a{color:red} a{color:blue} a{color:red}", "color: blue; color: red"),
        ("a, #i{color:red} .c{color:blue}", "color: blue; color: red"),
        ("#other, a{color:red} .c{color:blue}", "color: red; color: blue"),
        (":where(#i){color:red} a{color:blue} :is(b, #i){top:0}", "color: red; color: blue; top: 0"),
        (".c{margin:0} a{margin-top:1px}", "margin-top: 1px; margin: 0"),
        ("a{color:red ! IMPORTANT} #i{color:blue}", "color: blue; color: red"),
        ("a:hover, a::after, a:link, a:not(:focus), a:after{color:red} a:first-child{top:0}", "top: 0"),
        ("@media print{a{color:red}} @supports (top:0){a{color:red}} @import 'a.css'; a{top:0}", "top: 0"),
        ("<!-- a{/* ; */ top:0;;*zoom:1;left:;mso-hide:all;--Big:1} -->", "top: 0; mso-hide: all; --Big: 1"),
        ("a{top:0; b{color:red} left:0} a!{color:red} a{right:0", "top: 0; left: 0; right: 0"),
        ('a{font-family:"Segoe UI",\n   serif}', "font-family: 'Segoe UI', serif"),
        ("""a{content:"it's"}""", "content: &quot;it's&quot;"),
        ("a{background:url(data:a;b,c?d&copy=1)}", "background: url(data:a;b,c?d&amp;copy=1)"),
    ],
)
def test_declarations_go_from_weakest_to_strongest(css, style):
    assert styled(css, "<a id=i class=c>") == f'<a id=i class=c style="{style}">'


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ('<a style="top:1px">', '<a style="top: 0; top:1px; left: 0">'),
        ('<a style="left:1px!important">', '<a style="top: 0; left:1px!important; left: 0">'),
        ("""<A STYLE = 'font:"A&amp;B"' x>""", """<A STYLE = 'top: 0; font:"A&amp;B"; left: 0' x>"""),
        ("<a style=top:1px>", '<a style="top: 0; top:1px; left: 0">'),
        ('<a style="}{ nonsense">', '<a style="top: 0; }{ nonsense; left: 0">'),
        ("<a style>", '<a style="top: 0; left: 0">'),
        ('<a style="" style="x">', '<a style="top: 0; left: 0" style="x">'),
        ("<a title=' style=\"x\">'\n/>", '<a title=\' style="x">\' style="top: 0; left: 0"\n/>'),
        ("<a href=/b/>", '<a href=/b/ style="top: 0; left: 0">'),
        ("<a title=>", '<a style="top: 0; left: 0" title=>'),
    ],
)
def test_a_tags_own_style_stays_and_yields_only_to_important_rules(tag, expected):
    assert styled("a{top:0; left:0!important}", tag) == expected


@pytest.mark.parametrize(
    ("selector", "body"),
    [
        ("table > tbody > tr > td", "<table><tr><td@>a</table>"),
        ("table > tr", "<table><tr><td>a</table>"),
        ("li + li, p > b", "<ul><li>a<li@>b</ul><p><b@>c<div><b>d"),
        ("tr:nth-child(even)", "<table><tr><td><tr@><td><tr><td></table>"),
        ("b:empty", "<b@></b><b>a</b>"),
        ("body", "<div>Preheader</div><body@>"),
        ("body", "<p>No such tag</p>"),
        ("p, b", "<b@><p@>a</b>b</p>"),
        (r"v\:rect, o\:p", '<v:rect fill="t"@><o:p@></o:p></v:rect>'),
        ("*", "<meta a><title><b></title><!-- <b> --><textarea@><b></textarea><br@/>"),
        ('[title="a,b"], [style*=x]', "<i title='a,b'@></i><i title=a></i>"),
    ],
)
def test_selectors_match_as_in_a_browser(selector, body):
    assert styled(selector + "{top:0}", body.replace("@", "")) == body.replace("@", ' style="top: 0"')


@pytest.mark.parametrize(
    "sheet",
    [
        '<style media="print">%s</style>',
        "<style media='screen and (max-width: 480px)'>%s</style>",
        '<style type="text/less">%s</style>',
        '<style data-css-inline="ignore">%s</style>',
        "<!--[if mso]><style>%s</style><![endif]-->",
        "<!--[if !mso]><!--><style>%s</style><!--<![endif]-->",
        "<![if !mso]><style>%s</style><![endif]>",
    ],
)
def test_a_sheet_for_some_readers_is_not_inlined(sheet):
    head = sheet % "a{color:red}" + '<style media="print, Screen">a{top:0}</style>'
    assert inlined(head + "<a>") == head + '<a style="top: 0">'


PIECES = [
    '<?xml version="1.0"?>',
    '<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0 Transitional//EN" "xhtml1-transitional.dtd">',
    '<html xmlns:v="urn:schemas-microsoft-com:vml">',
    '<link rel="stylesheet" href="a.css" />',
    "<!--[if mso]><table><tr><td><![endif]-->",
    *("<![if !mso]>", "<![endif]>", "<!--[if !mso]><!-->", "<!--<![endif]-->", "<![CDATA[ x ]]>"),
    *("<v:roundrect arcsize='10%'>", "<w:anchorlock/>", "</v:roundrect>", "<svg viewBox='0 0 1 1'><path/></svg>"),
    *("<TABLE Border=0>", "<tr>", "<td\r\n  nowrap >", "</table>", "<P>", "</p>", "<b>", "</b>", "<br />", "<pre>\n"),
    *("<a href='?a=1&b=2&amp;c'>", '<img alt="a > b" src=x>', "<select>", "<noscript>", "<template>", "<body>"),
    *("&nbsp;&zwnj;&#8203;&copy", "\xa0ž😀", "\r\n\t ", "1 < 2", "\0", "<", "<!--", "-->", "<a b='", "<script>"),
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_the_page_less_the_added_styles_is_as_it_was_written(body):
    result = styled("*{top:0}", "<hr>" + body)
    assert result.startswith('<hr style="top: 0">')
    assert result.replace(' style="top: 0"', "") == "<hr>" + body


def test_a_part_that_repeats_its_sheet_adds_its_rules_once():
    assert re.findall("<i.*?>", inlined("<style>i{top:0}</style><i></i>" * 50)) == ['<i style="top: 0">'] * 50


def test_tags_that_are_left_open_do_not_multiply():
    tracemalloc.start()
    try:
        assert styled("b{top:0}", "<p><b>x" * 1000).count('<b style="top: 0">') == 1000
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
