import os
import signal
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from time import sleep

import pytest

from searchlab.encoders.dynamic_batcher import DynamicBatcher


def run_behind_first(items, budget, fail=lambda batch: False):
    """The first holds the only runner until the others wait. Their futures, and the batches."""
    batches, may_finish = [], Event()

    def run(batch):
        batches.append(batch)
        assert may_finish.wait(60)
        if fail(batch):
            raise KeyError
        return [item.upper() for item in batch]

    batcher, futures = DynamicBatcher(run, 1, budget), []
    with ThreadPoolExecutor(len(items)) as pool:
        for item in items:
            futures.append(pool.submit(batcher.run, item))
            while len(batches) + len(batcher._waiting) < len(futures) or not batches:
                sleep(0.001)
        may_finish.set()
    return futures, batches


def test_those_who_wait_run_together_in_order_and_within_the_budget():
    futures, batches = run_behind_first(["a", "bb", "cc", "ddd", "e"], budget=5)
    assert [future.result() for future in futures] == ["A", "BB", "CC", "DDD", "E"]
    assert batches == [["a"], ["bb", "cc"], ["ddd", "e"]]


def test_an_input_past_the_budget_takes_no_runner():
    _, batches = run_behind_first(["a", "long one", "b"], budget=5)
    assert batches == [["a"], ["long one"], ["b"]]


def test_a_failure_reaches_only_the_thread_that_met_it():
    futures, _ = run_behind_first(list("abcd"), budget=5, fail=lambda batch: len(batch) == 3)
    [failed] = [future for future in futures if future.exception()]
    with pytest.raises(KeyError):
        failed.result()
    assert len({future.result() for future in futures if future is not failed}) == 3


@pytest.mark.parametrize("step", ["_await_batch", "_run"])
def test_ctrl_c_leaves_no_runner_taken_and_no_input_behind(step):
    batcher = DynamicBatcher(lambda batch: [len(batch)] * len(batch), 1, 5)
    whole_step = getattr(batcher, step)

    def interrupted(argument):
        whole_step(argument)
        raise KeyboardInterrupt

    setattr(batcher, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        batcher.run("a")
    setattr(batcher, step, whole_step)
    assert not batcher._running
    assert batcher.run("b") == 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_runs_though_another_thread_held_the_only_runner():
    has_started, may_finish = Event(), Event()

    def run(batch):
        if batch == ["slow"]:
            has_started.set()
            may_finish.wait(60)
        return batch

    batcher = DynamicBatcher(run, 1, 5)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(batcher.run, "slow")
        assert has_started.wait(60)
        if not (child := os.fork()):
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(30)
                os._exit(batcher.run("a") != "a")
            finally:
                os._exit(2)
        may_finish.set()
    assert os.waitpid(child, 0)[1] == 0
