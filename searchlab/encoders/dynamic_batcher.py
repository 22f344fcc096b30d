"""Let threads that each have one input share a run of the model. None waits for company."""

from collections import deque
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from threading import Condition
from typing import Generic, TypeVar

from searchlab.forks import reset_in_forks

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
        self._run, self._runners, self._budget = run, runners, budget
        self.reset()
        reset_in_forks(self)

    def reset(self) -> None:
        self._waiting: deque[_Request[Item, Result]] = deque()
        # Each batch, by the request of the thread that runs it.
        self._running: dict[_Request[Item, Result], list[_Request[Item, Result]]] = {}
        self._changed = Condition()

    def run(self, item: Item) -> Result:
        if len(item) > self._budget:  # It would gain nothing, and hold up the others.
            return self._run([item])[0]
        request = _Request[Item, Result](item)
        try:
            with self._changed:
                self._waiting.append(request)
            while request.result is None:
                if batch := self._await_batch(request):
                    results = self._run([member.item for member in batch])
                    for member, result in zip(batch, results, strict=True):
                        member.result = result
                    self._free_runner(request)
        except BaseException:  # The error, or Ctrl-C, is this thread's alone.
            with self._changed:
                self._free_runner(request)
                if request in self._waiting:
                    self._waiting.remove(request)
            raise
        return request.result

    def _await_batch(self, request: _Request[Item, Result]) -> list[_Request[Item, Result]]:
        """The oldest requests, for this thread to run; or none, if another has run its input."""
        with self._changed:
            while request.result is None:
                if len(self._running) < self._runners and request in self._waiting:
                    batch = self._running[request] = []
                    room = self._budget
                    while self._waiting and (room := room - len(self._waiting[0].item)) >= 0:
                        batch.append(self._waiting.popleft())
                    return batch
                self._changed.wait()
        return []

    def _free_runner(self, request: _Request[Item, Result]) -> None:
        """Members of its batch that got no result wait again."""
        with self._changed:
            batch = self._running.pop(request, [])
            self._waiting.extendleft(one for one in reversed(batch) if one.result is None)
            self._changed.notify_all()
