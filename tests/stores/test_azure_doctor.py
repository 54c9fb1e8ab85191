"""The doctor's checks of an Azure account."""

import base64

import pytest

from cloudmail import StoreError
from tests.stores.rig import signed
from tests.support.proxy import FORBIDDEN


def test_the_doctor_receives_nothing_and_leaves_nothing(azure, azure_proxy, raw_queue, leftovers):
    azure.send()
    for check in azure.store.maintenance.checks():
        check.run()
    assert [message.dequeue_count for message in raw_queue.peek_messages(32)] == [0]
    assert (leftovers(), azure.listed()) == ((1, []), [])


@pytest.mark.parametrize(
    ("denied", "method", "check", "role"),
    [
        ("queue", "POST", "sender: add", "Storage Queue Data Message Sender"),
        ("queue", "PUT", "worker: read, update", "Storage Queue Data Contributor"),
        ("blob", "PUT", "sender: write", "Storage Blob Data Contributor"),
        ("blob", "DELETE", "worker: read, list", "Storage Blob Data Contributor"),
        ("table", "PUT", "worker: read and write table", "Storage Table Data Contributor"),
    ],
)
def test_the_doctor_names_the_missing_role(azure, azure_proxy, denied, method, check, role):
    azure.client.setup()
    azure_proxy.inject(FORBIDDEN, when=lambda call: (call.service, call.method) == (denied, method))
    with pytest.raises(StoreError, match=f"grant {role}"):
        next(each for each in azure.store.maintenance.checks() if each.name.startswith(check)).run()


def test_a_login_that_may_only_send_reaches_the_store(direct, azurite, make_rig):
    direct.client.setup()
    reach, add, work, *_ = make_rig(signed(azurite, "a")).store.maintenance.checks()
    reach.run()
    add.run()
    with pytest.raises(StoreError, match="grant Storage Queue Data Contributor"):
        work.run()


def test_a_wrong_key_fails_the_first_check(azurite, azure_url, make_rig):
    rig = make_rig(azure_url.replace(azurite.key, base64.b64encode(b"another key").decode()))
    with pytest.raises(StoreError, match=r"its key, signature or identity$"):
        next(rig.store.maintenance.checks()).run()
