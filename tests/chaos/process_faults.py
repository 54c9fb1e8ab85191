"""Dispatchers that are ended in the middle of their work."""

from tests.chaos.inboxes import ResendInbox, SmtpInbox, pause_between
from tests.chaos.trial import THREADS

BURST = 40


def kill(trial):
    _kill_at_random(trial, SmtpInbox())
    return trial.count(f"{len(trial.rounds)} kills", allowed=THREADS * len(trial.rounds))


def kill_with_resend(trial):
    _kill_at_random(trial, ResendInbox())
    return trial.count(f"{len(trial.rounds)} kills", allowed=0)


def terminate(trial):
    trial.open(SmtpInbox()).answer_late(pause_between(0.02, 0.2, trial.seed))
    trial.start(visibility_timeout="1h")  # Mail that a stop fails to release therefore counts as lost.
    for _ in trial.rounds:
        trial.send_and_wait_for_some(BURST)
        trial.end(trial.take_a_busy_dispatcher())
        trial.add_dispatcher()
    return trial.count(f"{len(trial.rounds)} stops", allowed=0)


def _kill_at_random(trial, inbox):
    trial.open(inbox).answer_late(pause_between(0.02, 0.2, trial.seed))
    trial.start(visibility_timeout=3)
    for _ in trial.rounds:
        trial.send_and_wait_for_some(BURST)
        trial.take_a_busy_dispatcher().kill()
        trial.add_dispatcher()
