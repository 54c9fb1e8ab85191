import json
import subprocess
import sys
from datetime import timedelta

from cloudmail import PermanentRelayError, TransientRelayError
from tests.dispatch.rig import about

SEND = """
import sys
from cloudmail import EmailClient, EmailDispatcher, MailMessage

def send():
    EmailClient(sys.argv[1]).send(MailMessage(sender="a@example.com", to="b@example.com", subject="Hi", text="Hi"))
"""

QUIET = """
import logging

send()
assert EmailDispatcher(sys.argv[1], "file:out").drain().sent == 1
for logger in (logging.root, logging.getLogger("cloudmail")):
    assert not logger.handlers
assert (logging.root.level, logging.getLogger("cloudmail").level) == (logging.WARNING, logging.NOTSET)
"""

TRACED = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(formatter=lambda span: span.to_json(None) + "\\n")))
trace.set_tracer_provider(provider)
tracer = trace.get_tracer("app")

class Relay:
    errors = [OSError("the password is hunter2")]

    def relay(self, mail):
        if self.errors:
            raise self.errors.pop()
        tracer.start_span("provider").end()

if sys.argv[2] == "send":
    with tracer.start_as_current_span("request"):
        send()
elif sys.argv[2] == "campaign":
    mails = [MailMessage(sender="a@example.com", to=f"{n}@example.com", subject="Hi", text="Hi") for n in range(3)]
    EmailClient(sys.argv[1]).send_campaign("news", mails)
    EmailDispatcher(sys.argv[1], "resend://").drain()
else:
    EmailDispatcher(sys.argv[1], Relay(), retry_delay=0).drain()
"""


def run(script, *arguments):
    done = subprocess.run([sys.executable, "-c", SEND + script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_each_outcome_has_one_line_with_the_mails_id(rig, relay, caplog):
    relay.on(PermanentRelayError("550 Never\nERROR a forged line"), when=about("Bad"))
    relay.on(TransientRelayError("451 Later"), when=about("Later"))
    expected = {
        rig.send(): ("sent", "INFO"),
        rig.send("Later"): ("deferred", "WARNING"),
        rig.send(expires_at=timedelta(seconds=-1)): ("expired", "WARNING"),
        rig.send("Bad"): ("failed", "ERROR"),
    }
    rig.drain(relay, retry_delay="1h")
    for mail_id, (outcome, level) in expected.items():
        [record] = [record for record in caplog.records if mail_id in record.getMessage()]
        assert (record.mail_id, record.outcome, record.levelname) == (mail_id, outcome, level)
        assert record.getMessage().startswith(f"{outcome} {mail_id}")
        assert "\n" not in record.getMessage()


def test_as_a_library_it_configures_no_logging(sqlite_url):
    done = run(QUIET, sqlite_url)
    assert done.stdout + done.stderr == ""


def test_a_trace_runs_from_send_to_each_relay_call_in_another_process(sqlite_url):
    output = run(TRACED, sqlite_url, "send").stdout + run(TRACED, sqlite_url, "dispatch").stdout
    send, request, failed, provider, accepted = spans = [json.loads(line) for line in output.splitlines()]
    assert [span["name"] for span in (send, failed, accepted)] == ["cloudmail send", *["cloudmail relay"] * 2]
    assert len({span["context"]["trace_id"] for span in spans}) == 1
    for child, parent in [(send, request), (failed, send), (accepted, send), (provider, accepted)]:
        assert child["parent_id"] == parent["context"]["span_id"]
    assert failed["status"] == {"status_code": "ERROR", "description": "OSError"}
    assert "hunter2" not in output


def test_a_batch_has_one_span(sqlite_url, resend_server):
    send, batch = map(json.loads, run(TRACED, sqlite_url, "campaign").stdout.splitlines())
    assert (batch["name"], batch["parent_id"]) == ("cloudmail relay", send["context"]["span_id"])
    assert batch["attributes"]["messaging.batch.message_count"] == 3
