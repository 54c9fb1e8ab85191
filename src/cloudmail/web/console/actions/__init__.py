"""What the console can change, by the name in its URL."""

from cloudmail.web.console.actions import mail, orders, people
from cloudmail.web.console.actions.forms import Action

ACTIONS = {
    "retry": Action(mail.ask_to_retry, mail.retry, ("id",)),
    "cancel": Action(mail.ask_to_cancel, mail.cancel, ("id",)),
    "resend": Action(mail.ask_to_resend, mail.resend, ("id", "to")),
    "retry-cause": Action(mail.ask_to_retry_cause, mail.retry_cause, ("cause",)),
    "pause": Action(None, orders.pause, ("priority", "campaign")),
    "resume": Action(None, orders.resume, ("priority", "campaign")),
    "cancel-campaign": Action(orders.ask_to_cancel_campaign, orders.cancel_campaign, ("campaign",)),
    "suppress": Action(people.ask_to_suppress, people.suppress, ("address", "reason")),
    "unsuppress": Action(people.ask_to_unsuppress, people.unsuppress, ("address",)),
    "erase": Action(people.ask_to_erase, people.erase, ()),  # The log must not keep whom it has erased.
}
