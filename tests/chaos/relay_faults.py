"""SMTP servers that are slow, or that cut the line."""

import random

from tests.chaos.inboxes import SmtpInbox
from tests.support.script import DROP, delay

LEASE, SLOW = 3, 4.5
STAGES = ("connect", "ehlo", "starttls", "auth", "mail", "rcpt", "data", "body", "dot")


def slow_relay(trial):
    trial.open(SmtpInbox()).answer_late(delay(SLOW))
    trial.start(visibility_timeout=LEASE)
    trial.send(4 * len(trial.rounds))
    return trial.count(f"{SLOW} s calls, {LEASE} s leases", allowed=0)


def dropped_lines(trial):
    smtp = trial.open(SmtpInbox(tls="starttls"))
    dice, times = random.Random(trial.seed), len(trial.rounds)
    rules = {stage: smtp.on(stage, DROP, when=lambda _: dice.random() < 0.25, times=times) for stage in STAGES}
    trial.start()
    while any(rule.hits < times for rule in rules.values()) and not trial.remarks:
        trial.send(20)
        if rules["dot"].hits == times:  # Only new connections pass through the first stages.
            trial.settle()
            smtp.drop_connections()
    return trial.count(f"{times} drops at each of {len(STAGES)} stages", allowed=times)
