"""Sending several SMTP commands in one write, where the server allows it (RFC 2920)."""

from collections.abc import Iterator

from cloudmail.providers.smtp.connection import Connection
from cloudmail.providers.smtp.replies import Reply

_AT_ONCE = 20  # Servers hang up on a client that goes on long after "too many recipients".


class Pipeline:
    """Iterating gives the replies to MAIL and each RCPT.

    DATA goes with the last of them, which saves a round trip. It commits nobody to anything: only the final dot does.
    """

    def __init__(self, connection: Connection, commands: list[str]) -> None:
        self.has_sent_data = False
        self._connection = connection
        self._unsent = commands
        self._unread = 0

    def __iter__(self) -> Iterator[Reply]:
        step = _AT_ONCE if self._connection.offers("pipelining") else 1
        while self._unsent:
            batch, self._unsent = self._unsent[:step], self._unsent[step:]
            self.has_sent_data = step > 1 and not self._unsent
            self._connection.send([*batch, "DATA"] if self.has_sent_data else batch)
            self._unread = len(batch)
            while self._unread:
                self._unread -= 1
                yield self._connection.reply(self._connection.account.timeouts.command)

    def reply_to_data(self) -> Reply:
        if not self.has_sent_data:
            self._connection.send(["DATA"])
        return self._connection.reply(self._connection.account.timeouts.data_start)

    def stop_asking(self) -> None:
        self._unsent = []

    def abandon(self) -> None:
        """With replies still on their way, the connection is out of step and of no more use."""
        if self._unread or self.has_sent_data:
            self._connection.abort()
