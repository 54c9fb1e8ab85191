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
        rig.client.close()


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
