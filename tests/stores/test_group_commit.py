from concurrent.futures import ThreadPoolExecutor

import pytest

from cloudmail.stores.azure.api import RefusedError
from cloudmail.stores.group_commit import GroupCommit
from tests.support.script import Gate
from tests.support.waiting import wait_until


def test_writes_that_arrive_during_a_commit_share_the_next_and_each_gets_its_own_result():
    def commit(writes):
        gate(writes)
        return [-write for write in writes]

    commits = GroupCommit(commit, limit=3)
    with ThreadPoolExecutor(6) as pool, Gate() as gate:
        results = [pool.submit(commits.submit, 0)]
        gate.wait_for_arrival()
        results += [pool.submit(commits.submit, number) for number in range(1, 6)]
        wait_until(lambda: len(commits._line) == 6)
        assert not any(result.done() for result in results)
    assert [result.result() for result in results] == [0, -1, -2, -3, -4, -5]
    assert [len(group) for group in gate.arrivals] == [1, 3, 2]


def test_a_commit_that_fails_passes_its_error_on_and_holds_up_no_other():
    def commit(writes):
        if "bad" in writes:
            raise RefusedError("no", 403, "Forbidden")
        return writes

    commits = GroupCommit(commit, limit=3)
    with pytest.raises(RefusedError) as caught:
        commits.submit("bad")
    assert (caught.value.status, commits.submit("good")) == (403, "good")
