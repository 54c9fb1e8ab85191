"""Everything that one queue name stands for in a storage account."""

import time
from collections.abc import Callable

from cloudmail.mail.stored import PRIORITIES
from cloudmail.stores.azure.account import Account
from cloudmail.stores.azure.blobs import Blobs
from cloudmail.stores.azure.failed import FailedCopies
from cloudmail.stores.azure.ledger import Ledger
from cloudmail.stores.azure.queues import Queue
from cloudmail.stores.azure.service import Service


class Storage:
    def __init__(self, account: Account, name: str) -> None:
        self.service = Service(account, name)
        self.queues = {priority: Queue(self.service, priority) for priority in PRIORITIES}
        self.blobs = Blobs(self.service)
        self.failed = FailedCopies(self.blobs)
        self.ledger = Ledger(self.service)
        self.clock: Callable[[], float] = time.time
