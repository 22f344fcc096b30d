"""Long work for callers who do not wait, but ask again: one job at a time, on a thread."""

import atexit
import logging
from collections.abc import Callable, Hashable
from threading import Event, Lock, Thread
from time import monotonic
from typing import Generic, TypeVar

from searchlab.cancellation import CancelledWorkError, cancellable, stop_if_cancelled
from searchlab.errors import SearchlabError
from searchlab.progress import Progress

log = logging.getLogger(__name__)

_KEPT = 4  # jobs
_ABANDONED_SECONDS = 3  # since it was last asked for
_RETRY_SECONDS = 60
_EXIT_SECONDS = 5

Result = TypeVar("Result")


class Job(Generic[Result]):
    def __init__(self) -> None:
        self.result: Result | None = None
        self.error: str | None = None
        self.progress: tuple[str, float, int | None] = "Waiting", 0, None
        self.asked_at = self.ended_at = monotonic()
        self.cancelled = Event()
        self._thread: Thread | None = None

    @property
    def is_running(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    @property
    def is_due(self) -> bool:
        """It has not begun, or was cancelled, or failed long enough ago to be tried again."""
        may_retry = self.error is None or monotonic() > self.ended_at + _RETRY_SECONDS
        return self.result is None and not self.is_running and may_retry

    def start(self, work: Callable[[Progress], Result]) -> None:
        self.error, self.progress = None, ("Starting", 0, None)
        self._thread = Thread(target=self._run, args=[work], daemon=True)
        atexit.register(self._stop)  # A thread that dies inside a model can abort the process.
        self._thread.start()

    def _run(self, work: Callable[[Progress], Result]) -> None:
        try:
            with cancellable() as self.cancelled:
                self.result = work(self._note)
        except CancelledWorkError:
            pass
        except SearchlabError as error:
            self.error = str(error)
        except Exception as error:  # Or it would be started again at every request.
            log.exception("A job failed in the background.")
            self.error = f"It failed with {type(error).__name__}; see the log."
        finally:
            self.ended_at = monotonic()
            atexit.unregister(self._stop)

    def _note(self, activity: str, done: float, total: int | None) -> None:
        self.progress = activity, done, total
        stop_if_cancelled()

    def _stop(self) -> None:
        self.cancelled.set()
        if self._thread:
            self._thread.join(_EXIT_SECONDS)


class BackgroundJobs(Generic[Result]):
    def __init__(self) -> None:
        self._lock = Lock()
        self._jobs: dict[Hashable, Job[Result]] = {}  # the latest last
        self._started: Job[Result] = Job()

    def job(self, key: Hashable) -> Job[Result]:
        with self._lock:
            job = self._jobs[key] = self._jobs.pop(key, Job())
            if len(self._jobs) > _KEPT:
                del self._jobs[next(iter(self._jobs))]
            job.asked_at = monotonic()
            return job

    def advance(self, job: Job[Result], work: Callable[[Progress], Result]) -> None:
        """Start it if it is due. It waits for another, unless nobody asks for that any more."""
        with self._lock:
            if not job.is_due:
                return
            if not self._started.is_running:
                self._started = job
                job.start(work)
            elif monotonic() > self._started.asked_at + _ABANDONED_SECONDS:
                self._started.cancelled.set()
