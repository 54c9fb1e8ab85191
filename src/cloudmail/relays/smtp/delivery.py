"""One mail's way through SMTP: MAIL, RCPT and DATA, as often as its recipients need."""

import ssl
from contextlib import suppress

from cloudmail.errors import (
    CloudMailError,
    NoAnswerError,
    PermanentRelayError,
    RelayUnavailableError,
    TransientRelayError,
)
from cloudmail.mail.message import MimeMessage
from cloudmail.mail.mime.wire import Wire
from cloudmail.relays.base import OutgoingMail, RelayResult
from cloudmail.relays.smtp.connection import Connection
from cloudmail.relays.smtp.pipeline import Pipeline
from cloudmail.relays.smtp.pool import Pool
from cloudmail.relays.smtp.replies import Reply


class _StaleConnectionError(Exception):
    """A kept connection turned out to be spent, before any of the mail was sent on it."""


class Delivery:
    def __init__(self, mail: OutgoingMail) -> None:
        self._mail = mail
        self._sent: set[str] = set()
        self._refused: dict[str, str] = {}
        self._deferred: dict[str, str] = {}
        self._provider_id: str | None = None

    def through(self, pool: Pool) -> RelayResult:
        fresh = False
        while self._remaining():
            try:
                with pool.connection(fresh=fresh) as connection:
                    self._transaction(connection)
                fresh = False
            except _StaleConnectionError:
                fresh = True
            except CloudMailError as error:
                self._settle_the_rest(error)
        return RelayResult(provider_id=self._provider_id, refused=self._refused, deferred=self._deferred)

    def _remaining(self) -> list[str]:
        settled = (self._sent, self._refused, self._deferred)
        return [address for address in self._mail.recipients if not any(address in group for group in settled)]

    def _settle_the_rest(self, error: CloudMailError) -> None:
        """An exception speaks for every recipient, so it must not erase what is known of some."""
        has_answers = self._refused or self._deferred
        if not self._sent and (isinstance(error, RelayUnavailableError | NoAnswerError) or not has_answers):
            raise error from None
        is_final = isinstance(error, PermanentRelayError) and not self._sent
        (self._refused if is_final else self._deferred).update(dict.fromkeys(self._remaining(), str(error)))

    def _transaction(self, connection: Connection) -> None:
        if not connection.offers("smtputf8"):
            reason = f"{connection.account} lacks SMTPUTF8, which an address with non-ASCII letters before the @ needs"
            self._refused.update((address, reason) for address in self._remaining() if not address.isascii())
        if not (recipients := self._remaining()):
            return
        wire = self._mail._wire(utf8=connection.offers("smtputf8"), eight_bit=connection.offers("8bitmime"))
        command = self._mail_command(connection, wire, recipients)
        connection.transactions += 1
        conversation = Pipeline(connection, [command, *(f"RCPT TO:<{address}>" for address in recipients)])
        try:
            accepted = self._envelope(connection, conversation, recipients)
        except OSError as error:
            connection.abort()
            if connection.transactions > 1:
                raise _StaleConnectionError from None
            raise RelayUnavailableError(f"{connection.account} {connection.why_lost(error)}") from None
        except BaseException:
            conversation.abandon()
            raise
        if accepted:
            queue_id = _data(connection, conversation, wire).queue_id
            self._provider_id = self._provider_id or queue_id
            self._sent.update(accepted)
        else:
            _reset(connection, conversation)

    def _mail_command(self, connection: Connection, wire: Wire, recipients: list[str]) -> str:
        server, sender = connection.account, self._mail.envelope_sender
        command = f"MAIL FROM:<{sender}>"
        if connection.offers("size"):
            if (limit := connection.size_limit) and wire.size > limit:
                raise PermanentRelayError(f"the mail has {wire.size:,} bytes, and {server} takes at most {limit:,}")
            command += f" SIZE={wire.size}"
        is_8bit = not wire.is_ascii
        if is_8bit and connection.offers("8bitmime"):
            command += " BODY=8BITMIME"
        utf8_headers = is_8bit and wire.has_utf8_headers
        if connection.offers("smtputf8"):
            if utf8_headers or not all(address.isascii() for address in (sender, *recipients)):
                command += " SMTPUTF8"
        elif not sender.isascii() or (utf8_headers and not isinstance(self._mail.message, MimeMessage)):
            raise PermanentRelayError(
                f"{server} lacks SMTPUTF8, which a sender or reply address with non-ASCII letters before the @ needs"
            )
        return command

    def _envelope(self, connection: Connection, conversation: Pipeline, recipients: list[str]) -> list[str]:
        """Those whom the server takes in this transaction. Whoever did not fit in it stays owed."""
        replies = iter(conversation)
        reply = next(replies)
        if not reply.is_success:
            # This is also how servers say that a connection has carried enough, or that its login has expired.
            if connection.transactions > 1 and (reply.code < 500 or reply.code == 530):
                raise _StaleConnectionError
            raise _error(connection, reply, f"the sender {self._mail.envelope_sender}")

        accepted: list[str] = []
        faults: dict[str, CloudMailError] = {}
        for address, reply in zip(recipients, replies, strict=False):
            if reply.is_success:
                accepted.append(address)
            elif reply.code == 421:
                connection.abort()
                raise _StaleConnectionError if connection.transactions > 1 else _error(connection, reply, address)
            elif accepted and reply.may_mean_too_many_recipients:
                conversation.stop_asking()
            elif isinstance(error := _error(connection, reply, address), RelayUnavailableError):
                faults[address] = error
            else:
                (self._refused if reply.is_permanent else self._deferred)[address] = str(reply)
        if faults and not accepted:
            raise next(iter(faults.values()))
        self._deferred.update((address, str(fault)) for address, fault in faults.items())
        return accepted


def _data(connection: Connection, conversation: Pipeline, wire: Wire) -> Reply:
    is_all_sent = False
    try:
        reply = conversation.reply_to_data()
        if reply.code != 354:
            raise _error(connection, reply, "the mail")
        _send_body(connection, wire)
        is_all_sent = True
        reply = connection.reply()
    except OSError as error:
        connection.abort()
        lost = f"{connection.account} {connection.why_lost(error)}"
        if is_all_sent:
            raise NoAnswerError(f"{lost} after the whole mail was sent, so it may have it") from None
        raise TransientRelayError(f"{lost} while the mail was being sent") from None
    if not reply.is_success:
        raise _error(connection, reply, "the mail")
    return reply


def _send_body(connection: Connection, wire: Wire) -> None:
    try:
        connection.send_data(wire)
    except (ConnectionError, ssl.SSLError):
        # A server that finds a mail too large may say so and hang up without reading the rest.
        farewell = connection.reply()
        if farewell.code < 400:
            raise
        connection.abort()
        raise _error(connection, farewell, "the mail") from None


def _reset(connection: Connection, conversation: Pipeline) -> None:
    """Nobody was accepted. A server that wants the data even so would take RSET for a part of it."""
    with suppress(OSError):
        wants_data = conversation.has_sent_data and conversation.reply_to_data().code == 354
        if not wants_data and connection.ask("RSET").is_success:
            return
    connection.abort()


def _error(connection: Connection, reply: Reply, what: str) -> CloudMailError:
    return reply.as_error(str(connection.account), what, logged_in=connection.account.username is not None)
