"""A relay that sends nothing, and answers as a provider would. An address's domain decides what becomes of its mail."""

import queue
import time

from cloudmail import PermanentRelayError, RelayResult, TransientRelayError

REFUSALS = {
    "gone.example": (PermanentRelayError, "550 5.1.1 <{}>: Recipient address rejected: User unknown"),
    "strict.example": (PermanentRelayError, "552 5.3.4 Message size exceeds fixed limit"),
    "full.example": (TransientRelayError, "452 4.2.2 <{}>: Mailbox is full, try again later"),
}
EVENTS = {
    "closed.example": ("bounced", "550 5.1.1 The email account that you tried to reach does not exist"),
    "filter.example": ("bounced", "554 5.7.1 Message rejected by the recipient's spam policy"),
    "slow.example": ("delayed", "421 4.7.0 Greylisted, please try again in 15 minutes"),
    "annoyed.example": ("complained", ""),
    "bored.example": ("unsubscribed", ""),
}


class DemoRelay:
    def __init__(self):
        self.seconds_a_mail = 0
        self._accepted = queue.SimpleQueue()

    def relay(self, mail):
        time.sleep(self.seconds_a_mail)
        for address in mail.recipients:
            if refusal := REFUSALS.get(address.partition("@")[2]):
                error, text = refusal
                raise error(text.format(address))
        self._accepted.put(mail)
        return RelayResult(provider_id=f"demo-{mail.id[-10:]}")

    def report(self, admin, at=lambda mail_id: None):
        """Do what the provider's webhooks would, for the mail accepted since the last call."""
        while not self._accepted.empty():
            mail = self._accepted.get()
            for address in mail.recipients:
                kind, detail = EVENTS.get(address.partition("@")[2], ("delivered", "250 2.0.0 OK"))
                admin.report(mail.id, address, kind, detail=detail, at=at(mail.id))
