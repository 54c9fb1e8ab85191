"""Calling Resend, and reading its replies."""

import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import resend

from cloudmail.errors import (
    CloudMailError,
    ConfigurationError,
    NoAnswerError,
    PermanentRelayError,
    RelayUnavailableError,
    TransientRelayError,
)
from cloudmail.providers.resend.fields import fields
from cloudmail.providers.resend.relay import ResendRelay
from tests.providers.outgoing import ANN, BOB, SHOP, outgoing
from tests.support.resend import error
from tests.support.script import DROP, Gate
from tests.support.web import Response


def test_the_id_is_the_idempotency_key_and_resends_id_comes_back(resend_server, resend_relay):
    mail = outgoing()
    result = resend_relay.relay(mail)
    assert resend_server.requests[0].headers["Idempotency-Key"] == mail.id
    assert list(resend_server.delivered) == [result.provider_id]


def test_a_repeat_after_a_lost_answer_delivers_no_second_copy(resend_server, resend_relay):
    mail = outgoing()
    resend_server.after_delivery(DROP, times=1)
    with pytest.raises(NoAnswerError, match="dropped"):
        resend_relay.relay(mail)
    assert [resend_relay.relay(mail).provider_id] == list(resend_server.delivered)


def test_a_mail_that_the_first_release_sent_untagged_is_recognised(resend_server):
    mail = outgoing()
    with closing(ResendRelay()) as relay:
        first = relay._api.send(mail, fields(mail, list(mail.recipients)))
        assert (relay.relay(mail).provider_id, len(resend_server.mails)) == (first, 1)


def test_a_key_that_went_with_other_content_fails_as_probably_delivered(resend_server, resend_relay):
    resend_server.on(error(409, "invalid_idempotent_request"))
    with pytest.raises(PermanentRelayError, match="probably delivered"):
        resend_relay.relay(outgoing())
    assert len({request.headers["Idempotency-Key"] for request in resend_server.requests}) == 1


def test_the_connection_is_reused(resend_server, resend_relay):
    for _ in range(3):
        resend_relay.relay(outgoing())
    assert resend_server.connections == 1


def test_two_keys_and_the_apps_own_use_of_the_sdk_never_mix(resend_server, monkeypatch):
    monkeypatch.setattr(resend, "api_key", "re_app")
    monkeypatch.setattr(resend, "api_url", resend_server.url)
    client = resend.default_http_client
    with closing(ResendRelay("re_one")) as one, closing(ResendRelay("re_two")) as two, ThreadPoolExecutor(6) as threads:
        calls = []
        for _ in range(20):
            calls += [
                threads.submit(one.relay, outgoing(subject="re_one")),
                threads.submit(two.relay, outgoing(subject="re_two")),
                threads.submit(resend.Emails.send, {"from": SHOP, "to": BOB, "subject": "re_app", "text": "Hello"}),
            ]
        assert all(call.result() for call in calls)
    pairs = {(request.json["subject"], request.headers["Authorization"]) for request in resend_server.requests}
    assert pairs == {(key, f"Bearer {key}") for key in ("re_one", "re_two", "re_app")}
    assert (resend.api_key, resend.default_http_client) == ("re_app", client)


def test_a_netrc_entry_does_not_replace_the_key(resend_server, resend_relay, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login ann password secret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    resend_relay.relay(outgoing())
    assert resend_server.requests[0].headers["Authorization"] == f"Bearer {resend_server.api_key}"


@pytest.mark.parametrize(
    ("reply", "meaning"),
    [
        (error(400, "validation_error"), PermanentRelayError),
        (error(422, "invalid_attachment"), PermanentRelayError),
        (error(422, "invalid_parameter"), PermanentRelayError),
        (error(422, "missing_required_field"), PermanentRelayError),
        (error(422, "invalid_from_address"), PermanentRelayError),
        (Response(413, b"<html>Too large</html>"), PermanentRelayError),
        (error(400, "validation_error", "API key is invalid"), RelayUnavailableError),
        (error(401, "validation_error", "API key is invalid"), RelayUnavailableError),
        (error(401, "missing_api_key"), RelayUnavailableError),
        (error(401, "restricted_api_key"), RelayUnavailableError),
        (error(403, "invalid_api_key"), RelayUnavailableError),
        (error(404, "not_found"), RelayUnavailableError),
        (error(405, "method_not_allowed"), RelayUnavailableError),
        (Response(403, b"<html>Blocked</html>"), RelayUnavailableError),
        (Response(302, headers={"Location": "/login"}), RelayUnavailableError),
        (error(403, "validation_error", "The example.com domain is not verified."), TransientRelayError),
        (error(403, "account_suspended"), TransientRelayError),
        (Response(400, b"<html>A proxy's complaint</html>"), TransientRelayError),
        (error(409, "concurrent_idempotent_requests"), NoAnswerError),
        (error(500, "application_error"), NoAnswerError),
        (Response(502, b"<html>Bad gateway</html>"), NoAnswerError),
        (Response(200, b"<html>Sign in to the Wi-Fi</html>"), NoAnswerError),
        (Response.of_json({}), NoAnswerError),
        (Response.of_json({"statusCode": 500, "name": None, "message": None}), NoAnswerError),
        (Response.of_json({"statusCode": "odd", "name": 1, "message": 2}), NoAnswerError),
        (Response.of_json([]), NoAnswerError),
    ],
)
def test_a_reply_is_read_by_status_and_name(resend_server, resend_relay, reply, meaning):
    resend_server.on(reply)
    with pytest.raises(CloudMailError) as caught:
        resend_relay.relay(outgoing())
    assert type(caught.value) is meaning


@pytest.mark.parametrize(
    ("name", "header", "wait"),
    [
        ("rate_limit_exceeded", "7", 7),
        ("rate_limit_exceeded", "soon", 1),
        ("rate_limit_exceeded", "inf", 1),
        ("daily_quota_exceeded", "1", 3600),
        ("monthly_quota_exceeded", "7200", 7200),
    ],
)
def test_a_throttle_or_a_quota_says_how_long_to_wait(resend_server, resend_relay, name, header, wait):
    resend_server.on(error(429, name, headers={"Retry-After": header}))
    with pytest.raises(RelayUnavailableError, match=name) as caught:
        resend_relay.relay(outgoing())
    assert caught.value.retry_after == wait


def test_a_closed_port_makes_the_relay_unavailable(resend_server, resend_relay):
    resend_server.stop()
    with pytest.raises(RelayUnavailableError, match="cannot be reached"):
        resend_relay.relay(outgoing())


def test_failed_tls_makes_the_relay_unavailable(smtp):
    smtp.tls, smtp.certificate = "implicit", "untrusted"
    with pytest.raises(RelayUnavailableError, match="certificate"):
        ResendRelay("re_key", api_url=f"https://{smtp.host}:{smtp.port}").relay(outgoing())


def test_a_time_out_is_transient(resend_server):
    with Gate() as gate, closing(ResendRelay(timeout=0.3)) as relay:
        resend_server.on(gate)
        with pytest.raises(NoAnswerError, match="did not answer"):
            relay.relay(outgoing())


def test_a_reply_is_scrubbed_of_the_key_and_cut_short(resend_server, resend_relay):
    resend_server.on(error(422, "validation_error", f"{resend_server.api_key} sent\n" + "words " * 1000))
    with pytest.raises(PermanentRelayError, match=r"\*\*\* sent words") as caught:
        resend_relay.relay(outgoing(to=ANN))
    assert resend_server.api_key not in "".join(traceback.format_exception(caught.value)) + repr(resend_relay)
    assert len(str(caught.value)) < 400


def test_a_key_that_ends_in_a_line_break_works(resend_server):
    resend_server.api_keys = {"re_from_a_file"}
    with closing(ResendRelay("re_from_a_file\n")) as relay:
        assert relay.relay(outgoing()).provider_id


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "set RESEND_API_KEY"),
        ({"api_key": "re_two\nlines"}, "copy it again"),
        ({"api_key": "re_key", "api_url": "localhost:8000"}, "RESEND_API_URL"),
        ({"api_key": "re_key", "api_url": "http://localhost:99999"}, "RESEND_API_URL"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(options, complaint):
    with pytest.raises(ConfigurationError, match=complaint):
        ResendRelay(**options)


def test_the_check_passes_with_a_key_that_may_only_send_and_posts_nothing(resend_server, resend_relay):
    assert "API key accepted" in resend_relay._check()
    assert [request.method for request in resend_server.requests] == ["GET"]


@pytest.mark.parametrize("reply", [error(400, "validation_error", "API key is invalid"), Response(503), DROP])
def test_the_check_fails_when_the_key_cannot_be_confirmed(resend_server, resend_relay, reply):
    resend_server.on(reply)
    with pytest.raises(RelayUnavailableError):
        resend_relay._check()


def test_the_sdk_is_not_loaded_until_a_relay_is_made():
    program = "import sys, cloudmail.providers.choice; sys.exit('resend' in sys.modules or 'requests' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
