"""The documents that workers share, on every store."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cloudmail import ConfigurationError
from tests.support.proxy import FORBIDDEN


def test_a_write_needs_the_version_that_is_stored(rig, queue):
    rig.client.setup()
    documents, key = rig.store.documents, f"test:{queue}"
    assert documents.get(key) is None
    assert [documents.put(key, text, None) for text in ("první", "second")] == [True, False]
    first = documents.get(key)
    assert first.text == "první"
    assert [documents.put(key, text, first) for text in ("third", "fourth")] == [True, False]
    assert documents.get(key).text == "third"


def test_a_prefix_lists_its_own_and_a_deletion_needs_the_version_too(rig, queue):
    rig.client.setup()
    documents = rig.store.documents
    for key in ("a", "a:1", "a:z", "a-b:1", "b:1"):
        documents.put(f"{queue}:{key}", key, None)
    found = documents.starting_with(f"{queue}:a:")
    assert {key: each.text for key, each in found.items()} == {f"{queue}:a:1": "a:1", f"{queue}:a:z": "a:z"}
    documents.put(f"{queue}:a:z", "changed", found[f"{queue}:a:z"])
    assert {key[-1]: documents.delete(key, each) for key, each in found.items()} == {"1": True, "z": False}
    assert list(documents.starting_with(f"{queue}:a:")) == [f"{queue}:a:z"]


def test_racing_writers_lose_no_update(rig, make_rig, queue):
    rig.client.setup()
    key = f"test:{queue}"

    def count_to_five(documents):
        for _ in range(5):
            is_written = False
            while not is_written:
                seen = documents.get(key)
                is_written = documents.put(key, f"{seen.text if seen else ''}x", seen)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_to_five, [make_rig(rig.url).store.documents for _ in range(4)]))
    assert rig.store.documents.get(key).text == "x" * 20


def test_a_forbidden_table_means_no_documents_and_no_outage(azure, azure_proxy):
    azure_proxy.inject(FORBIDDEN, when=lambda call: call.service == "table")
    with pytest.raises(ConfigurationError, match="cloudmail setup"):
        azure.store.documents.get("key")
    azure.store.probe()
