import pytest

from cloudmail.errors import ConfigurationError
from cloudmail.providers.base import RelayResult
from cloudmail.providers.registry import profile_of
from cloudmail.providers.wrappers import RedirectRelay
from tests.providers.outgoing import ANN, BOB, CAT, outgoing, outgoing_mime
from tests.support.waiting import wait_until

QA, DEV = "qa@example.org", "dev@example.org"
SOURCE = (
    b"From: shop@example.com\nTO: ann@example.com,\n bob@example.com\nCc: cat@example.com\nSubject: Hi\n\nTo: you\n"
)
MAILS = {"fields": outgoing(cc=BOB, bcc=CAT, headers={"Resent-To": BOB}), "mime": outgoing_mime(SOURCE)}


@pytest.mark.parametrize("kind", MAILS)
def test_no_original_recipient_is_left_in_envelope_or_headers(smtp, relay, kind):
    assert RedirectRelay(relay, f"{QA}, {DEV}").relay(MAILS[kind]) == RelayResult(provider_id="Q1")
    [got] = smtp.mails
    assert got.recipients == [QA, DEV]
    assert got.message.get_all("To") == [f"{QA}, {DEV}"]
    assert not any(address.encode() in got.raw for address in (ANN, BOB, CAT))


@pytest.mark.parametrize("kind", MAILS)
def test_resend_is_given_only_the_new_recipients(resend_server, resend_relay, kind):
    RedirectRelay(resend_relay, [QA]).relay(MAILS[kind])
    assert resend_server.mails[0]["to"] == [QA]
    assert not any(address in str(resend_server.mails) for address in (ANN, BOB, CAT))


def test_nothing_else_in_the_mail_changes(smtp, relay):
    RedirectRelay(relay, QA).relay(outgoing(cc=BOB))
    RedirectRelay(relay, QA).relay(MAILS["mime"])
    assert smtp.mails[0].raw == outgoing(to=QA).as_bytes()
    assert smtp.mails[1].raw.endswith(b"From: shop@example.com\r\nSubject: Hi\r\n\r\nTo: you\r\n")


@pytest.mark.parametrize(("reply", "outcome"), [("450 Later", "deferred"), ("550 5.1.1 Never", "refused")])
def test_the_outcome_is_reported_for_the_original_recipients(smtp, relay, reply, outcome):
    smtp.on("rcpt", reply)
    reasons = dict.fromkeys([ANN, BOB], f"redirected to {QA}: {reply}")
    assert RedirectRelay(relay, QA).relay(outgoing(cc=BOB)) == RelayResult(**{outcome: reasons})


def test_one_accepted_copy_settles_the_mail(smtp, relay):
    smtp.on("rcpt", "450 Later", when=lambda step: step.argument == DEV)
    assert RedirectRelay(relay, [QA, DEV]).relay(outgoing()) == RelayResult(provider_id="Q1")


def test_the_check_and_closing_reach_the_relay_inside(smtp, connect):
    redirect = RedirectRelay(connect(), QA)
    assert profile_of(redirect).check() == "connected, no TLS, no login"
    redirect.relay(outgoing())
    redirect.close()
    wait_until(lambda: smtp.open_connections == 0)


def test_a_relay_with_only_the_one_method_can_be_wrapped():
    class Own:
        def relay(self, mail):
            self.seen = mail.recipients

    redirect = RedirectRelay(Own(), QA)
    assert (redirect.relay(outgoing()), redirect.inner.seen) == (None, (QA,))
    redirect.close()


@pytest.mark.parametrize("addresses", ["", [], "qa"])
def test_a_bad_address_is_a_configuration_error(relay, addresses):
    with pytest.raises(ConfigurationError, match="--redirect-to"):
        RedirectRelay(relay, addresses)
