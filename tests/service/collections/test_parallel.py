import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from service.collections import parallel, throttling
from service.imaging.memory_budget import MemoryBudget, current_reservation


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    with ThreadPoolExecutor(2) as executor:
        monkeypatch.setattr(parallel, "_executor", executor)
        monkeypatch.setattr(parallel, "THREAD_COUNT", 2)
        monkeypatch.setattr(throttling, "_last_query_time", -math.inf)
        yield


def test_items_run_one_at_a_time_while_the_process_answers_queries(monkeypatch):
    monkeypatch.setattr(throttling, "THROTTLE_SECONDS", 60)
    throttling.record_query()
    barrier = threading.Barrier(2, timeout=0.05)
    for get_result in parallel.map_in_parallel(lambda _: barrier.wait(), range(2)):
        with pytest.raises(threading.BrokenBarrierError):
            get_result()


def test_items_run_concurrently_and_results_and_errors_keep_their_order():
    barrier = threading.Barrier(2, timeout=60)

    def invert(value):
        barrier.wait()
        return 1 / value

    first, second, third, fourth = parallel.map_in_parallel(invert, [1, 0, 2, 4])
    assert [first(), third(), fourth()] == [1, 0.5, 0.25]
    with pytest.raises(ZeroDivisionError):
        second()


def test_each_item_reserves_from_the_budget_of_the_request():
    budget, running = MemoryBudget(100), threading.Lock()

    def reserve(_):
        current_reservation.get().replace(60)
        assert running.acquire(blocking=False)
        threading.Event().wait(0.01)
        running.release()
        return True

    with budget.track_request():
        assert all(get_result() for get_result in parallel.map_in_parallel(reserve, range(6)))
