"""Providers whose replies do not say who is at fault."""

import time
from collections import Counter

from tests.chaos.inboxes import SmtpInbox, pause_between
from tests.chaos.trial import DISPATCHERS, PATIENCE, THREADS
from tests.support.script import DROP
from tests.support.waiting import wait_until

BURST = 100
MOST_COPIES = 5
SUSPENDED = "550 5.7.1 Account suspended"


def suspended_account(trial):
    smtp = trial.open(SmtpInbox())
    trial.start()
    for number in trial.rounds:
        with smtp.on(("mail", "rcpt", "dot")[number % 3], SUSPENDED) as rule:
            trial.send(BURST)
            wait_until(lambda rule=rule: rule.hits >= BURST, PATIENCE, what="every mail's first try")
            time.sleep(2)
        trial.settle()
    return trial.count(f"{len(trial.rounds)} suspensions", allowed=0)


def unknown_throttle(trial):
    trial.open(SmtpInbox()).on("dot", _throttle(14))
    trial.start()
    trial.send(BURST * len(trial.rounds))
    return trial.count("14 a second, then a bare 550", allowed=0)


def run_of_bad_mail(trial):
    """The good mail must arrive while the bad is still refused, and the bad once it no longer is."""
    smtp, bad = trial.open(SmtpInbox()), range(2 * BURST * len(trial.rounds))
    with smtp.on("dot", "451 4.7.1 Try again later", when=lambda step: _number(step) in bad):
        trial.send(len(bad) + 20)
        trial.start(retry_delay=1)
        smtp.wait_for(20, PATIENCE)
    return trial.count(f"{len(bad):,} deferred, then 20 good", allowed=0)


def missed_answers(trial):
    """Six mails are kept and never answered. They must fail as "may have been delivered", after five copies each."""
    smtp, missed = trial.open(SmtpInbox()), range(6)
    smtp.on("dot", DROP, when=lambda step: _number(step) in missed)
    trial.send(len(missed))
    trial.start()
    for _ in range(20):  # Other mail flows meanwhile, as it would.
        trial.send(len(trial.rounds))
        time.sleep(0.25)
    trial.in_doubt = missed
    return trial.count("6 mails never answered", allowed=len(missed) * (MOST_COPIES - 1))


def everything(trial, cut_store, restore_store):
    """A throttle, bad mail and missed answers all along, and in each round a suspension, a kill and a store outage."""
    smtp, missed, bad = trial.open(SmtpInbox()), range(3), range(3, 40)
    suspension = smtp.on("mail", SUSPENDED, times=0)
    smtp.on("dot", DROP, when=lambda step: _number(step) in missed)
    refusing = smtp.on("dot", "554 5.7.1 Rejected", when=lambda step: _number(step) in bad)
    smtp.on("rcpt", _throttle(25))
    smtp.answer_late(pause_between(0.02, 0.1, trial.seed))
    trial.start(visibility_timeout=3)
    for _ in trial.rounds:
        trial.send_and_wait_for_some(BURST // 2 + 10)
        trial.take_a_busy_dispatcher().kill()
        trial.add_dispatcher()
        suspension.times = float("inf")
        trial.send(20)
        cut_store()
        time.sleep(2)
        restore_store()
        suspension.cancel()
    refusing.cancel()
    trial.in_doubt = missed
    in_flight = (1 + DISPATCHERS) * THREADS * len(trial.rounds)
    return trial.count(
        f"{len(trial.rounds)} rounds of every fault", allowed=in_flight + len(missed) * (MOST_COPIES - 1)
    )


def _throttle(per_second):
    taken = Counter()

    def answer(_):
        taken[second := int(time.time())] += 1
        return "550 ref AX-1093" if taken[second] > per_second else None

    return answer


def _number(step):
    return int(step.mail.raw.partition(b"Subject: ")[2].partition(b"\r\n")[0])
