"""Let threads that each have one input share a run of the model. None waits for company."""

from collections import deque
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from threading import Condition
from typing import Generic, TypeVar

Item = TypeVar("Item", bound=Sized)  # Its length is in tokens.
Result = TypeVar("Result")


@dataclass(eq=False)
class _Request(Generic[Item, Result]):
    item: Item
    result: Result | None = None


class DynamicBatcher(Generic[Item, Result]):
    """A thread runs its input as soon as a runner is free, along with those that came meanwhile."""

    def __init__(
        self, run: Callable[[list[Item]], Sequence[Result]], runners: int, budget: int
    ) -> None:
        """So many batches run at once, each of at most `budget` tokens.

        A result of `run` must not depend on the rest of its batch.
        """
        self._run, self._free_runners, self._budget = run, runners, budget
        self._waiting: deque[_Request[Item, Result]] = deque()
        self._changed = Condition()

    def run(self, item: Item) -> Result:
        if len(item) > self._budget:  # It would gain nothing, and hold up the others.
            return self._run([item])[0]
        request = _Request[Item, Result](item)
        with self._changed:
            self._waiting.append(request)
        while request.result is None:
            self._run_or_await(request)
        return request.result

    def _run_or_await(self, request: _Request[Item, Result]) -> None:
        """Return when it has its result, or after running the oldest requests."""
        with self._changed:
            while request.result is None and not (self._free_runners and request in self._waiting):
                self._changed.wait()
            if request.result is not None:
                return
            batch = self._take_batch()
            self._free_runners -= 1
        try:
            for member, result in zip(batch, self._run([one.item for one in batch]), strict=True):
                member.result = result
        except BaseException:  # The error, or Ctrl-C, is this thread's alone.
            with self._changed:
                self._waiting.extendleft(one for one in reversed(batch) if one is not request)
            raise
        finally:
            with self._changed:
                self._free_runners += 1
                self._changed.notify_all()

    def _take_batch(self) -> list[_Request[Item, Result]]:
        batch, room = [], self._budget
        while self._waiting and (room := room - len(self._waiting[0].item)) >= 0:
            batch.append(self._waiting.popleft())
        return batch
