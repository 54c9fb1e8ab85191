"""Senders, workers and an operator on a real store, in one thread and on one simulated clock.

Before and after every storage call the dice may kill the caller, lose the reply, let time pass until leases lapse,
or let the others act. Only the providers and Azure's queue, whose clock cannot be moved, are stand-ins.
"""

import json
import time
import uuid
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from random import Random

from sqlalchemy import text

from cloudmail import NoAnswerError, PermanentRelayError, RelayUnavailableError, StoreError, TransientRelayError
from cloudmail.dispatch.attempt import Attempt
from cloudmail.dispatch.options import Options
from cloudmail.dispatch.report import Reporter
from cloudmail.dispatch.runtime import Runtime
from cloudmail.dispatch.store_health import STORE_ERRORS
from cloudmail.dispatch.unrecorded import Unrecorded
from cloudmail.errors import CampaignError, LeaseLostError
from cloudmail.features.campaigns import steering
from cloudmail.features.campaigns.composing import Composer
from cloudmail.features.campaigns.sending import Run
from cloudmail.model.header import PRIORITIES
from cloudmail.payload import packing
from cloudmail.relays.profile import Profile
from cloudmail.rendering.renderer import Renderer
from cloudmail.stores.azure.queues import QueueMessage
from cloudmail.stores.urls import open_store
from tests.campaigns.lists import NAME, news

PEOPLE = 14
LEASE = 60


class Killed(BaseException):
    pass


class Clock:
    def __init__(self):
        self.now = time.time()

    def time(self):
        return self.now

    monotonic = time


@dataclass
class _Message:
    text: str
    visible_at: float
    receipt: str = ""
    receives: int = 0


class Lane:
    """One process's client of an Azure queue."""

    has_bundles = False

    def __init__(self, priority, messages, clock, call):
        self.priority = self.name = priority
        self._messages, self._clock, self._call = messages, clock, call

    def put(self, text):
        def put():
            self._messages[message_id := uuid.uuid4().hex] = _Message(text, 0)
            return QueueMessage(message_id, "", 0, text)

        return self._call(put)

    def receive(self, limit, seconds):
        def receive():
            visible = [each for each in self._messages.items() if each[1].visible_at <= self._clock.now][:limit]
            for _, message in visible:
                message.receives += 1
            return [QueueMessage(key, self._hide(each, seconds), each.receives, each.text) for key, each in visible]

        return self._call(receive)

    def hide(self, message_id, receipt, seconds, text):
        def hide():
            if (message := self._messages.get(message_id)) is None or message.receipt != receipt:
                raise LeaseLostError
            message.text = text or message.text
            return self._hide(message, seconds)

        return self._call(hide)

    def delete(self, message_id, receipt):
        def delete():
            is_ours = message_id in self._messages and self._messages[message_id].receipt == receipt
            return is_ours and bool(self._messages.pop(message_id))

        return self._call(delete)

    def count(self):
        return len(self._messages)

    def _hide(self, message, seconds):
        message.visible_at, message.receipt = self._clock.now + seconds, uuid.uuid4().hex
        return message.receipt


class Process:
    """A store of its own, whose every call goes past the dice."""

    def __init__(self, world):
        self.world, self.is_dead, self.is_busy = world, False, False
        self.store = open_store(world.url, world.queue)
        if world.is_azure:
            resources = self.store.resources
            real, resources.clock = resources.api.call, world.clock.time
            resources.api.call = lambda what, request, **options: self.call(
                lambda: real(what, request, **options), what
            )
            resources.queues = {name: Lane(name, world.messages[name], world.clock, self.call) for name in PRIORITIES}
        else:
            self.store._database.begin = self._transaction(self.store._database.begin)
            self.store.due_priorities = lambda: None

    def call(self, request, what="write"):
        self.between_calls()
        if not what.startswith("read") and self.world.strikes(0.02):  # The reply is lost, and the request made again.
            with suppress(StoreError, LeaseLostError):
                request()
        result = request()
        self._lose_reply()
        return result

    def between_calls(self):
        self.is_dead = self.is_dead or self.world.strikes(0.008)
        if self.is_dead:
            raise Killed
        if self.world.strikes(0.03):
            self.world.let_others_act()

    def _lose_reply(self):
        if self.world.strikes(0.01):
            raise StoreError("the reply was lost")

    def _transaction(self, begin):
        @contextmanager
        def transaction(**options):
            self.between_calls()
            with begin(**options) as connection:
                yield connection
            self._lose_reply()

        return transaction


class Provider:
    """With `size`, it has batches and idempotency keys."""

    def __init__(self, world, size=None):
        self.world, self.size = world, size
        self._answers = {}
        self._profile = Profile(
            name="provider", account="provider", drops_repeats=bool(size), batching=self if size else None
        )

    def relay(self, mail):
        if self.send(mail.id, self.request([self.item(mail)]), 1, None) == [None]:
            raise PermanentRelayError("422 invalid")

    def item(self, mail):
        return json.dumps([mail.recipients[0], mail.message.subject]).encode()

    def request(self, items):
        return b"[" + b",".join(items) + b"]"

    def send(self, key, request, count, cancellation):
        world = self.world
        if world.strikes(0.1):
            world.let_others_act()
        if world.strikes(0.15):
            raise world.dice.choice(
                [RelayUnavailableError(retry_after=1), TransientRelayError("no"), NoAnswerError("cut")]
            )
        if not self.size or key not in self._answers:
            self._answers[key] = (
                request,
                [None if world.strikes(0.05) else self._deliver(*each) for each in json.loads(request)],
            )
        world.changed_requests += self._answers[key][0] != request
        if world.strikes(0.15):
            raise NoAnswerError("cut")
        return self._answers[key][1]

    def _deliver(self, address, subject):
        self.world.inboxes[address].append(subject)
        return uuid.uuid4().hex


class World:
    def __init__(self, url, queue, seed, batch_size):
        self.url, self.queue, self.dice, self.clock = url, queue, Random(seed), Clock()
        self.is_azure = "Endpoint" in url
        self.is_rough = False
        self.messages = {priority: {} for priority in PRIORITIES}
        self.inboxes = defaultdict(list)
        self.changed_requests = self.version = self.kills = self._depth = 0
        self._provider = Provider(self, batch_size)
        self.store = open_store(url, queue)
        self.store.setup()
        self._workers = [self._new_worker() for _ in range(2)]

    def strikes(self, chance):
        return self.is_rough and self.dice.random() < chance

    def let_others_act(self):
        if self._depth < 3:
            self._depth += 1
            for _ in range(self.dice.randint(1, 3)):
                self.act()
            self._depth -= 1

    def act(self):
        actions = {
            self.work: 60,
            self._idle: 18,
            self._stall: 6,
            self._try_to_send: 8,
            self._cancel: 4,
            self._pause_or_resume: 4,
        }
        self.dice.choices(list(actions), list(actions.values()))[0]()

    def work(self):
        at = self.dice.randrange(len(self._workers))
        process, runtime = self._workers[at]
        if process.is_busy:
            return
        process.is_busy = True
        try:
            runtime.intake.step()
            for _ in range(self.dice.randint(0, 4)):
                if isinstance(attempt := runtime.scheduler.poll(), Attempt):
                    runtime.worker.handle(attempt)
        except Killed:
            self.kills += 1
            process.store.close()
            self._workers[at] = self._new_worker()
        process.is_busy = False

    def send(self):
        with self._process() as store:
            options = packing.Options("low", None, None, "now", NAME)
            run = Run(store, NAME, options, Composer(self.queue, Renderer(None)), 2**20, self.clock, self._sleep)
            return run.send(news(PEOPLE, f"Version {self.version}"), {})

    def pass_time(self, seconds):
        self.clock.now += seconds
        if not self.is_azure:  # The database's clock cannot be moved, so its rows are.
            with self.store._database.begin() as connection:
                connection.execute(text("UPDATE cloudmail_outbox SET visible_at = visible_at - :by"), {"by": seconds})

    def close(self):
        for store in (self.store, *(process.store for process, _ in self._workers)):
            store.close()

    def _idle(self):
        self.pass_time(self.dice.uniform(0, 3))

    def _stall(self):
        self.pass_time(self.dice.uniform(LEASE / 2, 2 * LEASE))

    def _sleep(self, seconds):
        self.pass_time(seconds * 10)
        for _ in range(3):
            self.work()

    def _try_to_send(self):
        with suppress(Killed, CampaignError, *STORE_ERRORS):
            self.send()

    def _cancel(self):
        self.version += 1
        with suppress(Killed, *STORE_ERRORS), self._process() as store:
            steering.cancel(store, NAME)

    def _pause_or_resume(self):
        with suppress(Killed, *STORE_ERRORS), self._process() as store:
            steering.pause(store, NAME, self.clock.now) if self.strikes(0.4) else steering.resume(store, NAME)

    @contextmanager
    def _process(self):
        store = Process(self).store
        try:
            yield store
        finally:
            store.close()

    def _new_worker(self):
        process, options = Process(self), Options(threads=2, visibility_timeout=LEASE, retry_delay=1)
        parts = Renderer(None), Reporter(), Unrecorded(), self.clock, Random(self.dice.random())
        runtime = Runtime(process.store, [self._provider], options, *parts)
        runtime.shutdown.begins_within = runtime.shutdown.ends_within = lambda seconds: self.pass_time(seconds)
        return process, runtime
