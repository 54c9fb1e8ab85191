"""An operator who reads the failed mail, and then purges it. Housekeeping never does, so it would pile up."""

from contextlib import suppress

from cloudmail import StoreError


class FailedMail:
    def __init__(self, admin):
        self._admin = admin
        self._numbers = {}

    def purge_until(self, is_over, retention):
        """Spare two retentions, so that all other records are left to housekeeping."""
        while not is_over.wait(retention):
            with suppress(StoreError):
                self.numbers()
                self._admin.purge(2 * retention, failed=True)

    def numbers(self):
        """Of every mail that the store has shown as failed, purged or not."""
        self._numbers |= {record.id: int(record.tags["number"]) for record in self._admin.records(state="failed")}
        return sorted(self._numbers.values())
