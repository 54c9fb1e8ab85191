"""A campaign that is cancelled and run anew, again and again, while dispatchers are killed."""

from collections import defaultdict

from cloudmail import Attachment, EmailAdmin, EmailClient, MailMessage
from tests.chaos.inboxes import ResendInbox, SmtpInbox, pause_between
from tests.chaos.trial import PATIENCE, THREADS, Tally
from tests.support.waiting import wait_until


def through_smtp(trial):
    inbox = SmtpInbox()
    inbox.answer_late(pause_between(0.1, 0.3, trial.seed))
    return _stop_fix_and_go_on(trial, inbox, 250, [Attachment("brochure.bin", bytes(5000))], THREADS)


def through_resend(trial):
    inbox = ResendInbox()
    inbox.answer_late(pause_between(0.3, 0.6, trial.seed))
    return _stop_fix_and_go_on(trial, inbox, 1200, [], 0)


def _stop_fix_and_go_on(trial, inbox, in_a_round, attachments, allowed_for_a_kill):
    """A subject is the person's number and the version. Those who are reported as in doubt may go without."""
    client = trial.enter_context(EmailClient(trial.url, queue=trial.queue))
    admin = trial.enter_context(EmailAdmin(trial.url, queue=trial.queue))
    people = range(in_a_round * len(trial.rounds))

    def run(version):
        fields = {"sender": "shop@example.com", "text": "News", "attachments": attachments}
        return client.send_campaign(
            "news", (MailMessage(to=f"{n}@example.com", subject=f"{n} {version}", **fields) for n in people)
        )

    trial.open(inbox)
    run(0)
    trial.start(visibility_timeout=3)
    for version in trial.rounds:
        arrived = len(inbox.mails)
        wait_until(
            lambda n=arrived: len(inbox.mails) > n + 5 or admin.campaign("news").state != "running", PATIENCE, 0.05
        )
        trial.take_a_busy_dispatcher().kill()
        trial.add_dispatcher()
        admin.cancel_matching(campaign="news")
        result = run(version + 1)
    trial.settle()
    for process in trial.running:
        trial.end(process.wait_until_ready())

    versions = defaultdict(list)
    for copy in inbox.copies():
        number, version = copy.subject.split()
        versions[f"{number}@example.com"].append(version)
        if copy.attachment != (attachments[0].content if attachments else None):
            trial.remarks.append("an attachment arrived changed")
    if both := sum(len(set(each)) > 1 for each in versions.values()):
        trial.remarks.append(f"{both} people got two versions")
    if len(result.in_doubt) > (allowed := allowed_for_a_kill * len(trial.rounds)):
        trial.remarks.append(f"{len(result.in_doubt)} are in doubt where {allowed} are allowed")
    unreached = {f"{number}@example.com" for number in people} - versions.keys()
    return Tally(
        f"{len(trial.rounds)} kills and reruns, {len(result.in_doubt)} in doubt",
        sent=len(people),
        lost=len(unreached - set(result.in_doubt)),
        duplicated=sum(len(each) - 1 for each in versions.values()),
        allowed=allowed,
        failed=admin.campaign("news").counts["failed"],
        remarks=trial.remarks,
    )
