import time

import pytest

from gmmcore import _machine
from gmmcore._threads import Threads


def test_results_are_added_in_order_whenever_they_arrive():
    def task(index):
        time.sleep(0.002 * (index % 3 == 0))
        return [index]

    with Threads(4) as threads:
        assert threads.total(task, 40) == list(range(40))


def test_the_first_failure_in_order_is_raised_and_the_pool_goes_on():
    def task(index):
        time.sleep(0.01 * (index == 2))
        if index >= 2:
            raise ValueError(index)
        return index

    with Threads(3) as threads:
        with pytest.raises(ValueError, match=r"^2$"):
            threads.total(task, 50)
        assert threads.total(lambda index: index, 5) == 10


def test_the_default_count_obeys_the_environment_and_the_quota(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert (Threads(None).count, Threads(3).count) == (7, 3)
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(_machine, "_cpu_quota", lambda: 1)
    assert Threads(None).count == 1
