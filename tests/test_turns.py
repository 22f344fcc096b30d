from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import sleep

from searchlab.turns import Turns


def take(turns):
    with turns.taken():
        return True


def test_threads_run_one_at_a_time():
    turns, inside = Turns(patience=600), []

    def work(number):
        with turns.taken():
            inside.append(number)
            sleep(0.002)
            company = list(inside)
            inside.remove(number)
        return company

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(20))) == [[number] for number in range(20)]


def test_nobody_waits_long_for_a_slow_holder():
    turns = Turns(patience=0.01)
    with ThreadPoolExecutor(2) as pool, turns.taken():
        assert all(pool.map(take, [turns] * 5, timeout=60))


def test_a_lent_turn_can_be_taken_and_an_error_gives_it_back():
    turns = Turns(patience=60)
    with ThreadPoolExecutor(1) as pool:
        with suppress(KeyError), turns.taken():
            with turns.lent():
                assert pool.submit(take, turns).result(30)
            raise KeyError
        assert pool.submit(take, turns).result(30)
