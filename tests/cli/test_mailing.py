import json
import tracemalloc
from pathlib import Path

import pytest

from cloudmail import EmailDispatcher, StoreError
from cloudmail.stores.sql.queue import SqlQueue

SEND = ("send", "--from", "app@example.com", "--template", "hello", "--templates", "mails", "--csv", "people.csv")
ON_AZURE_WITHOUT_LEDGER = {"CLOUDMAIL_STORE": "UseDevelopmentStorage=true", "CLOUDMAIL_LEDGER": "false"}

pytestmark = pytest.mark.usefixtures("on_sqlite")


@pytest.fixture(autouse=True)
def _template(_isolated):
    Path("mails/hello").mkdir(parents=True)
    for language, word in {"en": "Hello", "cs": "Ahoj"}.items():
        page = f"<title>{{% block subject %}}{word} {{{{ name }}}}{{% endblock %}}</title><p>For {{{{ email }}}}</p>"
        Path(f"mails/hello/{language}.html").write_text(page)


def people(text, encoding="utf-8"):
    Path("people.csv").write_text(text, encoding=encoding)


def many(count):
    people("email,name\n" + "".join(f"p{number}@example.com,P{number}\n" for number in range(count)))


def queued(cli):
    cli("setup")
    return json.loads(cli("list", "--json").stdout)


def test_a_spreadsheets_file_gives_one_low_priority_mail_a_row(cli, smtp):
    people(
        "\ufeffOur customers\n\nE-mail;Name;Language\n a@example.com ;O'Neil & Sons;\n;;\nb@example.com;Žofie;cs-CZ\n"
    )
    assert cli(*SEND).stdout == "Queued 2 mails.\n"
    assert {record["priority"] for record in queued(cli)} == {"low"}
    EmailDispatcher(relay=smtp.url).drain()
    subjects = {mail.recipients[0]: mail.message["Subject"] for mail in smtp.mails}
    assert subjects == {"a@example.com": "Hello O'Neil & Sons", "b@example.com": "Ahoj Žofie"}


def test_bad_rows_are_named_by_line_and_nothing_is_sent(cli):
    people('email,name\na@example.com,A\nnobody,B\n"c@example.com, d.example.com",C\ne@example.com,E,extra\n')
    errors = cli(*SEND, code=2).stderr
    assert [line for line in range(1, 7) if f"line {line}:" in errors] == [3, 4, 5]
    assert "--skip-invalid" in errors
    assert queued(cli) == []

    assert cli(*SEND, "--skip-invalid").stdout == "Queued 1 mail, and skipped 3 bad rows.\n"
    assert [list(record["recipients"]) for record in queued(cli)] == [["a@example.com"]]


@pytest.mark.parametrize(
    "text",
    [
        "email,name\na@example.com; b@example.com,Pat\n",
        'name,email\nPat,"a@example.com, Bob <b@example.com>, A@example.com"\n',
        'name;email\nPat;"a@example.com;b@example.com;"\n',
    ],
)
def test_each_address_in_a_cell_gets_a_mail_of_its_own(cli, smtp, text):
    people(text)
    assert cli(*SEND, "--dry-run").stdout.startswith("Would queue 2 mails.")
    assert cli(*SEND).stdout == "Queued 2 mails.\n"
    EmailDispatcher(relay=smtp.url).drain()
    texts = {tuple(mail.recipients): mail.message.get_body(["plain"]).get_content().lower() for mail in smtp.mails}
    assert {to[0].lower(): text.split() for to, text in texts.items()} == {
        address: ["for", address] for address in ("a@example.com", "b@example.com")
    }


def test_with_a_key_an_address_gets_one_mail_whichever_cells_it_shares(cli):
    people("email,name\na@example.com; b@example.com,A\nb@example.com; c@example.com,B\n")
    assert cli(*SEND, "--idempotency-key", "spring").stdout.startswith("Queued 3 mails. Skipped 1 whose address")
    assert sorted(to for record in queued(cli) for to in record["recipients"]) == [f"{x}@example.com" for x in "abc"]


def test_a_cell_of_separators_is_a_bad_row(cli):
    people("email,name\n;,A\n")
    assert "line 2: the email cell has no address" in cli(*SEND, code=2).stderr


def test_a_fault_in_every_row_is_not_told_for_every_row(cli):
    people("email\n" + "a@example.com\n" * 500)
    errors = cli(*SEND, "--skip-invalid", code=2).stderr.splitlines()
    assert "name" in errors[0]
    assert errors[20:] == [
        "people.csv: the same in 480 more rows, up to line 501",
        "error: nothing was sent, because of 500 bad rows",
    ]


def test_a_dry_run_shows_the_count_and_the_first_mail(cli):
    many(3)
    shown = cli(*SEND, "--dry-run").stdout
    assert all(text in shown for text in ("3 mails", "To: p0@example.com", "Subject: Hello P0", "For p0@example.com"))
    assert queued(cli) == []


@pytest.mark.parametrize(
    ("flags", "environment", "cause"),
    [
        (("--send-at", "2h", "--expires-at", "1h"), {}, "expires_at is not after send_at"),
        (("--idempotency-key", "spring"), ON_AZURE_WITHOUT_LEDGER, "--idempotency-key needs the ledger"),
        ((), {"CLOUDMAIL_MAX_SIZE": "100"}, "100"),
    ],
)
def test_a_dry_run_refuses_what_the_real_run_does(cli, monkeypatch, flags, environment, cause):
    many(1)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert cause in cli(*SEND, *flags, code=2).stderr
    assert cause in cli(*SEND, *flags, "--dry-run", code=2).stderr


def test_with_a_key_the_summary_tells_queued_from_skipped(cli):
    people("email,name\na@example.com,A\nA@example.com,B\n")
    assert cli(*SEND, "--idempotency-key", "spring", "--dry-run").stdout.startswith("Would queue up to 2 mails. An")
    assert cli(*SEND, "--idempotency-key", "spring").stdout.startswith("Queued 1 mail. Skipped 1 whose")
    assert cli(*SEND, "--idempotency-key", "spring").stdout.startswith("Queued 0 mails. Skipped 2 whose")
    assert len(queued(cli)) == 1


def test_on_azure_the_summary_says_that_it_cannot_tell_and_reads_no_record(cli, azure_proxy, queue):
    many(20)
    done = cli(*SEND, "--idempotency-key", "spring", "--store", azure_proxy.connection_string, "--queue", queue)
    assert done.stdout.startswith("Submitted 20 mails. How many are new cannot be known")
    assert azure_proxy.count(service="table") == 0
    assert azure_proxy.count(service="queue", method="GET") <= 3


@pytest.mark.parametrize(("shared", "subject"), [("friend", "Hello friend"), (None, "Hello")])
def test_an_empty_cell_leaves_the_value_from_the_context(cli, shared, subject):
    people("email,name\na@example.com,\nb@example.com,Bob\n")
    Path("values.json").write_text(json.dumps({"name": shared}))
    cli(*SEND, "--context", "values.json")
    assert {record["subject"] for record in queued(cli)} == {subject, "Hello Bob"}


def test_a_template_can_spell_a_heading_with_combining_marks(cli):
    Path("mails/hello/en.html").write_text("{% block subject %}{{ ชื่อ }} {{ คำ }} {{ नाम }}{% endblock %}", "utf-8")
    people("email,ชื่อ,คำ,नाम\na@example.com,1,2,3\n")
    assert "Subject: 1 2 3" in cli(*SEND, "--dry-run").stdout


def test_a_second_run_after_an_interruption_mails_nobody_twice(cli, monkeypatch):
    many(450)
    real_put, calls = SqlQueue.put, []

    def put_then_lose_the_answer(*arguments):
        real_put(*arguments)
        calls.append(1)
        if len(calls) == 2:
            raise StoreError("the store went away")

    with monkeypatch.context() as patch:
        patch.setattr(SqlQueue, "put", put_then_lose_the_answer)
        assert "at least 200 of 450" in cli(*SEND, "--idempotency-key", "spring", code=1).stderr
    people(Path("people.csv").read_text().upper())
    assert cli(*SEND, "--idempotency-key", "spring").stdout.startswith("Queued 50 mails. Skipped 400 whose")
    assert len(queued(cli)) == 450


def test_another_encoding_must_be_named(cli):
    people("email,name\na@example.com,Žofie\n", "cp1250")
    assert "--encoding" in cli(*SEND, code=2).stderr
    cli(*SEND, "--encoding", "cp1250")
    assert queued(cli)[0]["subject"] == "Hello Žofie"


def test_a_header_alone_is_an_error(cli):
    people("email,name\n")
    assert "no rows" in cli(*SEND, code=2).stderr


def test_memory_does_not_grow_with_the_list(cli):
    def peak(count):
        many(count)
        tracemalloc.start()
        try:
            cli(*SEND)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    short = peak(450)
    assert peak(2250) - short < 1800 * 60  # Less than the ids alone would take.
