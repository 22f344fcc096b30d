from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier
from time import sleep

from searchlab.server.search_limit import SearchLimit
from searchlab.threads import outside_python


def search(limit):
    with limit.slot():
        return True


def test_no_more_searches_run_at_once_than_there_are_slots():
    limit, running, pair = SearchLimit(2, patience=600), [], Barrier(2)

    def work(number):
        with limit.slot():
            running.append(number)
            pair.wait(60)
            sleep(0.002)
            count = len(running)
            pair.wait(60)
            running.remove(number)
        return count

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(20))) == [2] * 20


def test_nobody_waits_long_for_a_slow_search():
    limit = SearchLimit(1, patience=0.01)
    with ThreadPoolExecutor(2) as pool, limit.slot():
        assert all(pool.map(search, [limit] * 5, timeout=60))


def test_a_search_that_fails_gives_its_slot_back():
    limit = SearchLimit(1, patience=60)
    with suppress(KeyError), limit.slot():
        raise KeyError
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(search, limit).result(30)


def test_searches_start_in_the_order_in_which_they_came():
    limit, started = SearchLimit(1, patience=600), []

    def work(number):
        with limit.slot():
            started.append(number)

    with ThreadPoolExecutor(3) as pool:
        with limit.slot():
            for number in range(3):
                pool.submit(work, number)
                while len(limit._queue) < number + 2:
                    sleep(0.001)
        work("newcomer")
    assert started == [0, 1, 2, "newcomer"]


def test_a_search_lends_its_slot_while_it_awaits_the_model():
    limit = SearchLimit(1, patience=600)
    with ThreadPoolExecutor(1) as pool:
        with limit.slot():
            with suppress(KeyError), outside_python.get()():
                assert pool.submit(search, limit).result(30)
                raise KeyError
            later = pool.submit(search, limit)
            while len(limit._queue) < 2:
                sleep(0.001)
            assert not later.done()
        assert later.result(30)
    with outside_python.get()():
        assert not limit._queue
