import pytest

from tests.stores.rig import Rig


@pytest.fixture
def make_rig(queue):
    rigs = []

    def make(url, queue=queue, **options):
        rigs.append(Rig(url, queue, **options))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.close()


@pytest.fixture
def rig(store_url, make_rig):
    """Runs the test on each store."""
    return make_rig(store_url)


@pytest.fixture
def azure(azure_proxy, make_rig):
    """The Azure store, behind `azure_proxy`."""
    return make_rig(azure_proxy.connection_string)


@pytest.fixture(params=["sqlite", "postgres"])
def sql_url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def sql(sql_url, make_rig):
    """Runs the test on each SQL store."""
    return make_rig(sql_url)


@pytest.fixture
def direct(azure_url, make_rig):
    """The Azure store, with no proxy."""
    return make_rig(azure_url)


@pytest.fixture
def no_ledger(azure_proxy, make_rig):
    return make_rig(azure_proxy.connection_string, ledger=False)


@pytest.fixture
def raw_queue(azurite, azure_url, queue):
    with azurite.queues() as queues:
        yield queues.create_queue(queue)


@pytest.fixture
def leftovers(azurite, queue):
    """The number of queue messages, and the names of the blobs."""
    return lambda: (azurite.depth(queue), azurite.blob_names(queue))
