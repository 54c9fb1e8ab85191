"""SMTP servers that are slow, or that cut the line."""

from tests.chaos.inboxes import SmtpInbox
from tests.chaos.trial import PATIENCE
from tests.support.script import DROP, delay
from tests.support.waiting import wait_until

LEASE, SLOW = 3, 4.5
OPENING = ("connect", "ehlo", "starttls", "auth")
STAGES = (*OPENING, "mail", "rcpt", "data", "body", "dot")


def slow_relay(trial):
    trial.open(SmtpInbox()).answer_late(delay(SLOW))
    trial.start(visibility_timeout=LEASE)
    trial.send(4 * len(trial.rounds))
    return trial.count(f"{SLOW} s calls, {LEASE} s leases", allowed=0)


def dropped_lines(trial):
    """One drop at a time. Many in a row are an outage, and would only measure how far the probes back off."""
    smtp = trial.open(SmtpInbox(tls="starttls"))
    trial.start()
    for _ in trial.rounds:
        for stage in trial.dice.sample(STAGES, len(STAGES)):
            if stage in OPENING or trial.dice.random() < 0.5:
                smtp.drop_connections()
            rule = smtp.on(stage, DROP, times=1)
            trial.send(5)
            wait_until(lambda rule=rule: rule.hits, PATIENCE, what=f"a drop at {stage}")
            trial.settle()
    return trial.count(f"{len(trial.rounds)} drops at each of {len(STAGES)} stages", allowed=len(trial.rounds))
