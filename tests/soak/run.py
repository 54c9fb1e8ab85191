"""One run: starting everything, keeping the senders a little ahead of the receiver, and the verdict."""

import json
import os
import threading
import time
import traceback
from contextlib import ExitStack, suppress

from cloudmail import EmailAdmin, StoreError
from tests.events import samples
from tests.notifications.apps import SECRET
from tests.soak import senders, servers, tally
from tests.soak.failed_mail import FailedMail
from tests.soak.faults import THREADS, Faults
from tests.soak.feedback import Feedback
from tests.soak.levels import RATE, STORE, Levels
from tests.soak.mails import BLOCK, TENANTS, WITH_OWN_RELAY, Mails, is_to_nobody, numbers_of
from tests.soak.programs import Program, memory_of
from tests.soak.stores import STORES
from tests.support.loopback import free_port

_WORKERS = 3
_STALL = 180
_SAMPLE_EVERY, _PRINT_EVERY = 2, 30
_CLOUDMAIL, _DISPATCH = "tests.gateway.rig", "tests.support.dispatchers"


class Run(ExitStack):
    """`breaches` says what went wrong, and any one of them ends the sending."""

    def __init__(self, folder, *, store, mails, seed, retention, time_limit):
        super().__init__()
        self.breaches, self.issued = [], 0
        self._folder, self._kind, self._count, self._seed = folder, store, mails, seed
        self._retention, self._time_limit = retention, time_limit
        self._mails = Mails(seed)
        self._tally = tally.Tally(self._mails, mails)
        self._faults = Faults(self, mails, seed)
        self._accepted = []
        """The blocks that the senders have finished."""
        self._sure_to_end = 0
        self._is_over = threading.Event()

    def soak(self):
        self._start()
        self._began_at = self._sampled_at = self._printed_at = time.monotonic()
        self._levels, self._printed_count = Levels(self._count), 0
        self._in_thread(self._read_accepted)
        self._in_thread(self._feedback.run, self._is_over)
        if not self.store.is_emulated:
            self._in_thread(self._failed_mail.purge_until, self._is_over, self._retention)
        striking = self._in_thread(self._faults.run, self._is_over)
        self._watch_until(self._issue)
        self._watch_until(lambda: self._has_settled(striking))
        self._took = time.monotonic() - self._began_at
        self._is_over.set()
        striking.join()
        self._judge()

    def _start(self):
        self.store, public_port = STORES[self._kind](self, self._folder), free_port()
        os.environ.update(
            CLOUDMAIL_STORE=self.store.url,
            CLOUDMAIL_ENCRYPTION_KEYS="a-key-for-the-soak-of-32-characters",
            CLOUDMAIL_PUBLIC_URL=f"http://localhost:{public_port}",
            CLOUDMAIL_SECRET=samples.SECRET,
            CLOUDMAIL_WEBHOOK_PASSWORD=samples.PASSWORD,
            CLOUDMAIL_NOTIFY_SECRET=SECRET,
        )
        self._admin = self.enter_context(EmailAdmin())
        self._admin.setup()
        keys = {each or "": self._admin.add_key(each or "shop", tenant=each) for each in (None, *TENANTS)}
        self._feedback = Feedback(self._mails, self._tally, self._admin, public_port)
        self._failed_mail = FailedMail(self._admin)
        self.mail_servers = [
            servers.MailServer(self._tally, self._feedback, is_tenants_relay=each) for each in (False, True)
        ]
        self.receiver = servers.Receiver(self._tally)
        servers.start(*self.mail_servers, self.receiver)

        self._programs, ports = [], [{"smtp": free_port(), "http": free_port()} for _ in range(2)]
        flags = self._workers_flags()
        self.workers = [
            self._program(f"worker {each + 1}", _DISPATCH, *flags, ready="dispatching queue")
            for each in range(_WORKERS)
        ]
        self.gateways = [self._gateway(f"gateway {place + 1}", **each) for place, each in enumerate(ports)]
        public = self._program("public app", _CLOUDMAIL, "serve", f"--port={public_port}", ready=f":{public_port}")
        self._senders = self._program("senders", senders.__name__)
        self._tell_senders(json.dumps({"seed": self._seed, "keys": keys, "gateways": ports}))
        self._long_lived = [self.workers[0], self.gateways[0], public, self._senders]
        for program in self._programs:
            program.wait_until_ready()
        self.callback(self._is_over.set)

    def _workers_flags(self):
        usual, tenants_own = self.mail_servers
        relays = self._folder / "tenant-relays.toml"
        relays.write_text("".join(f'{tenant} = "{tenants_own.url}"\n' for tenant in WITH_OWN_RELAY))
        flags = {"relay": usual.url, "tenant-relays": relays, "notify": self.receiver.url, "threads": THREADS}
        flags |= {"retention": self._retention, "visibility-timeout": self.store.lease, "retry-delay": 0.5}
        return [f"--{name}={value}" for name, value in flags.items()]

    def _gateway(self, name, smtp, http):
        return self._program(name, _CLOUDMAIL, "gateway", f"--smtp-port={smtp}", f"--http-port={http}", ready="serves")

    def _program(self, name, *command, ready=""):
        self._programs.append(self.enter_context(Program(name, self._folder, *command, ready=ready)))
        return self._programs[-1]

    def _in_thread(self, work, *arguments):
        def guarded():
            try:
                work(*arguments)
            except Exception as error:
                traceback.print_exc()
                self.breaches.append(str(error))

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _tell_senders(self, line):
        print(line, file=self._senders.child.stdin, flush=True)

    def _read_accepted(self):
        for line in self._senders.child.stdout:
            self._accepted.append(int(line))

    def _issue(self):
        """Hand the senders what there is room for, and tell whether the sending is over."""
        if time.monotonic() - self._began_at > self._time_limit:
            self.breaches.append(f"the time limit came after {self.issued:,} mails")
        while self.issued < min(self._count, self._faults.due_at) and self._has_room():
            index = self.issued // BLOCK
            self._tell_senders(index)
            self._sure_to_end += sum(map(self._mails.is_sure_to_end, numbers_of(index)))
            self.issued += BLOCK
            self._levels.advance(self.issued)
        return self.issued == self._count or self.breaches or self._tally.wrong

    def _has_room(self):
        return self._sure_to_end - self._tally.ended + self._feedback.waiting + BLOCK <= self.store.window

    def _has_settled(self, striking):
        """Each step is asked after the one that feeds it."""
        time.sleep(1)
        if len(self._accepted) * BLOCK < self.issued or (striking.is_alive() and self.issued == self._count):
            return False
        with suppress(StoreError):
            if not any(self._admin.stats().waiting.values()) and not self._feedback.waiting:
                return not self._admin.stats().notifications.waiting
        return False

    def _watch_until(self, is_done):
        """Give up if a process dies, if nothing moves for minutes, or that long after the time limit."""
        seen, moved_at = None, time.monotonic()
        while not self._is_over.is_set() and not is_done():
            time.sleep(0.05)
            now = time.monotonic()
            if seen != (seen := (self._tally.arrived, self._tally.notifications)):
                moved_at = now
            troubles = [f"{each.name} died by itself" for each in self._programs if each.has_died]
            if now > min(moved_at, self._began_at + self._time_limit) + _STALL:
                troubles.append(f"the run was stuck for {_STALL} s, and what had not come by then counts as lost")
            if troubles:
                self.breaches += troubles
                self._is_over.set()
            if now - self._sampled_at > _SAMPLE_EVERY:
                self._sample(now)

    def _sample(self, now):
        self._sampled_at, counts = now, self._tally
        sizes = {f"The memory of {name}": size for name, size in memory_of(self._long_lived).items()}
        if size := self.store.size():
            sizes[STORE] = size
        self._levels.add(sizes)
        if now - self._printed_at >= _PRINT_EVERY:
            rate = (counts.arrived - self._printed_count) / (now - self._printed_at)
            self._printed_at, self._printed_count = now, counts.arrived
            print(
                f"{now - self._began_at:5.0f} s: {counts.arrived:9,} arrived, {rate:4.0f}/s, "
                f"{counts.notifications:,} notifications, {counts.duplicates} duplicates, "
                f"{self._faults.struck.total()} faults, worker {sizes.get('The memory of worker 1', 0) / 1e6:.0f} MB"
                + (f", store {size / 1e6:.0f} MB" if size else ""),
                flush=True,
            )

    def _judge(self):
        counts, allowed, accepted = self._tally, self._faults.allowed_duplicates, len(self._accepted) * BLOCK
        counts.close(number for index in sorted(self._accepted) for number in numbers_of(index))
        print(f"\n{accepted:,} mails in {self._took:,.0f} s, which is {accepted / self._took:,.0f} a second")
        print("Faults:", ", ".join(f"{count} {name}" for name, count in sorted(self._faults.struck.items())))
        refused = list(filter(is_to_nobody, range(self.issued)))
        print(f"{counts.arrived:,} arrived, {counts.stopped:,} were rightly stopped, {len(refused):,} went to nobody")
        for what in (tally.LOST, tally.WRONGLY_FAILED, tally.AGAINST_SUPPRESSION):
            print(f"{counts.wrong[what]:,} {what}")
        print(f"{counts.wrong[tally.MISSED]:,} {tally.MISSED}, and {counts.notifications:,} notifications came")
        print(f"{counts.duplicates:,} duplicates, where {allowed:,} are allowed")
        self.breaches += [f"{count:,} {what}, such as {counts.examples[what]}" for what, count in counts.wrong.items()]
        if counts.duplicates > allowed:
            self.breaches.append(f"{counts.duplicates:,} duplicates, where {allowed:,} are allowed")
        if not self.breaches and (failed := self._failed_mail.numbers()) != refused:
            self.breaches.append(f"the store had {len(failed):,} failed mails, and not the {len(refused):,} to nobody")
        self._judge_logs()
        self._judge_levels()

    def _judge_logs(self):
        found = {program.name: program.read_log() for program in self._programs}
        self.breaches += [f"{name} logged: {alarm}" for name, (alarm, _) in found.items() if alarm]
        print(f"Housekeeping logged the deletion of {(purged := sum(count for _, count in found.values())):,} records")
        if not (purged or self.store.is_emulated) and self._took > 4 * self._retention:
            self.breaches.append("housekeeping deleted nothing")

    def _judge_levels(self):
        for level in self._levels.compared():
            if not self._faults.are_even:
                excuse = "the run is under 100,000 mails"  # Memory is still warming up, and the tenths' faults differ.
            elif level.name == RATE and self.store.is_emulated:
                excuse = "Azurite slows as it fills"
            elif level.name == STORE and self._levels.first_tenth_took < 2 * self._retention:
                excuse = "the first tenth was too short to fill it, so shorten --retention"
            else:
                excuse = None
            print(f"{level}. Not judged: {excuse}" if excuse else level)
            if not (excuse or level.holds):
                self.breaches.append(f"not level. {level}")
