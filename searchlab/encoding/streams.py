"""Run a network over many inputs: in batches of like length, several batches at once."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import RLock
from typing import TypeVar

import numpy as np
import torch

from searchlab.arrays import Ints, Longs
from searchlab.errors import SearchlabError

Result = TypeVar("Result")

# On a CPU a batch's activations should stay in cache; a GPU wants all the work that it can get.
TOKEN_BUDGETS = {"cpu": 512, "cuda": 16384}
_running = RLock()  # torch has one thread count for the whole process.


def run_in_streams(
    run: Callable[[list[Ints]], Sequence[Result]],
    inputs: Sequence[Ints],
    budget: int,
    device: torch.device,
    threads: int | None,
    on_tokens: Callable[[int], None] | None = None,
) -> list[Result]:
    """A result for each input, in order. `on_tokens` hears of each finished batch.

    A core with a batch of its own never waits for another, as cores that share one do. On a GPU,
    the second stream prepares a batch while the first runs.
    """
    lengths = np.array([len(tokens) for tokens in inputs], np.int64)
    batches = list(batch_by_tokens(lengths, budget))
    results: dict[int, Result] = {}
    with _running:
        usual = torch.get_num_threads()
        pool = ThreadPoolExecutor((threads or usual) if device.type == "cpu" else 2)
        torch.set_num_threads(1)
        try:
            done = pool.map(lambda batch: run([inputs[row] for row in batch]), batches)
            for batch, own in zip(batches, done, strict=True):
                results.update(zip(batch.tolist(), own, strict=True))
                if on_tokens:
                    on_tokens(int(lengths[batch].sum()))
        except torch.OutOfMemoryError:
            raise SearchlabError(f"{device} ran out of memory; try --device cpu.") from None
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(usual)
    return [results[row] for row in range(len(inputs))]


def batch_by_tokens(lengths: Longs, budget: int) -> Iterator[Longs]:
    """Group inputs of like length, so that a padded batch has at most `budget` tokens."""
    longest_first = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(lengths):
        size = max(1, budget // int(lengths[longest_first[start]]))
        yield longest_first[start : start + size]
        start += size
