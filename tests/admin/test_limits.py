"""`?rate=` and `?quota=` on real dispatchers. `tests/simulation/test_limits.py` has the figures."""

from pathlib import Path

import pytest

from cloudmail import ConfigurationError, DrainResult, EmailAdmin, ResendRelay, SmtpRelay
from cloudmail.providers.choice import relay_from_url
from cloudmail.providers.registry import profile_of
from tests.dispatch.rig import Rig, mail
from tests.dispatch.test_health import metrics
from tests.support.loopback import free_port
from tests.support.proxy import LOSE_REPLY
from tests.support.waiting import wait_until


def people(count):
    return [f"p{number}@example.com" for number in range(count)]


def test_a_quota_is_shared_by_queues_and_restarts_and_keeps_a_tenth_from_low_mail(any_rig, admin, smtp):
    url = f"{smtp.url}?quota=20/d&rate=200/s"
    with Rig(any_rig.url, f"{any_rig.queue}-b") as other:
        other.send_many(5)
        assert other.drain(url) == DrainResult(sent=5)
    any_rig.send_many(16, priority="low")
    assert [any_rig.drain(url).sent for _ in range(2)] == [13, 0]
    any_rig.send_many(3, priority="high")
    assert (any_rig.drain(url), len(smtp.mails), any_rig.waiting()) == (DrainResult(sent=2), 20, 4)
    [quota] = admin.stats().quotas
    assert (quota.relay, quota.used, quota.quota, quota.window_seconds) == (smtp.url, 20, 20, 86400)
    assert {record.attempts for record in admin.records(state="pending")} <= {0}


def test_a_used_up_relay_is_skipped_and_the_record_names_the_one_that_accepted(rig, smtp):
    ids = rig.send_many(5)
    assert rig.drain([f"{smtp.url}?quota=3/h", "file:spare"]).sent == 5
    assert [rig.record(mail_id).relay for mail_id in ids].count(smtp.url) == len(smtp.mails) == 3
    assert len(list(Path("spare").iterdir())) == 2


def test_mail_that_never_fits_fails_and_mail_that_does_not_fit_now_blocks_no_other(rig, smtp):
    too_large, _, waits, _ = rig.client.send_many(mail(to=people(count)) for count in (11, 7, 5, 2))
    assert rig.drain(f"{smtp.url}?quota=10/d", threads=1) == DrainResult(sent=2, failed=1)
    assert "11 recipients" in rig.record(too_large).last_error
    assert (rig.state(waits), rig.record(waits).attempts) == ("pending", 0)


def test_refused_recipients_and_a_clean_exit_give_quota_back(rig, sqlite_admin, smtp):
    smtp.on("rcpt", "550 5.1.1 No such user", when=lambda step: step.argument.startswith("p0"))
    rig.client.send_many(mail(to=people(3)) for _ in range(10))
    dispatcher = rig.start(f"{smtp.url}?quota=1000/d", rate="1/h")
    smtp.wait_for(1)
    dispatcher.stop()
    assert sqlite_admin.stats().quotas[0].used == 2


def test_lost_answers_overspend_no_quota(azure_proxy, azure_rig, smtp):
    azure_rig.send_many(30)
    smtp.on("rcpt", "550 5.1.1 No such user", times=8)
    azure_proxy.inject(LOSE_REPLY, when=lambda call: "limits" in call.path and call.method == "PUT", rate=0.5)
    azure_rig.drain(f"{smtp.url}?quota=12/d", url=azure_proxy.connection_string)
    with EmailAdmin(azure_rig.url, queue=azure_rig.queue) as admin:
        assert 0 < len(smtp.mails) <= admin.stats().quotas[0].used <= 12


def test_pauses_and_quotas_have_metrics(rig, sqlite_admin, smtp):
    rig.send_many(2)
    sqlite_admin.pause(priority="low")
    rig.start(f"{smtp.url}?quota=10/d", health_port=(port := free_port()))
    wait_until(lambda: metrics(port)["cloudmail_quota_used", "1", smtp.url] == 2)
    found = metrics(port)
    assert (found["cloudmail_paused", "low"], found["cloudmail_paused", "high"]) == (1, 0)
    assert found["cloudmail_quota", "1", smtp.url] == 10


def test_a_limit_belongs_to_a_scheme_host_port_and_user():
    def owner(url):
        return profile_of(relay_from_url(url)).limits.owner

    assert owner("smtp://u:a@Host.test?rate=1/s") == owner("smtp://u:b@host.test:587?quota=9/d&timeout=5")
    assert (
        owner("smtp://u:a@host.test?rate=1") == profile_of(SmtpRelay("host.test", 587, "u", "a", rate=1)).limits.owner
    )
    others = ("smtp://u:a@host.test", "smtp://v:a@host.test", "smtp://u:a@host.test:25", "smtps://u:a@host.test:587")
    assert len({owner(f"{url}?rate=1/s") for url in others}) == len(others)
    assert profile_of(ResendRelay("re_1", rate="10/s", quota="100/d")).limits.quota == 100
    assert profile_of(relay_from_url("file:what?now")).limits is None


@pytest.mark.parametrize(
    "query", ["rate=0", "rate=fast", "rate=", "quota=100", "quota=0/d", "quota=5/m", "quota=1/h&quota=9/d"]
)
@pytest.mark.parametrize("url", ["smtp://host.test", "file:out"])
def test_a_bad_limit_is_refused_by_name(url, query):
    with pytest.raises(ConfigurationError, match=query.partition("=")[0]):
        relay_from_url(f"{url}?{query}")
