"""A thread that gives new documents their vectors and labels, so that no update waits for that."""

import logging
import time
from collections.abc import Callable
from threading import Event, Thread

from searchlab.cancellation import CancelledWorkError, cancellable, stop_if_cancelled
from searchlab.errors import BusyError
from searchlab.jobs.embed_index import embed_index, warm_up_embedding
from searchlab.jobs.embed_plan import EmbedRequest
from searchlab.messages import described
from searchlab.progress import Progress
from searchlab.store.folder_reader import FolderReader
from searchlab.store.folder_snapshot import FolderSnapshot

log = logging.getLogger(__name__)

# Work runs this long before it gives way, so that steady saves cannot stall it.
_TURN_SECONDS = 0.5
_FEW = 20  # documents, which are embedded even while a large change is being read
_TIDY_SECONDS = 2.0  # Shards are merged once nothing has changed for this long,
_MOST_UNTIDY = 50  # or after so many runs.
_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 1.0, 60.0
_STOP_SECONDS = 5.0


class BackgroundEmbedder:
    """The newest documents come first, so a save does not queue behind a checkout's thousands."""

    def __init__(self, reader: FolderReader, progress: Progress) -> None:
        self._reader, self._progress = reader, progress
        self._woken = Event()
        self._is_closed = False
        self._thread = Thread(target=self._run, name="embed", daemon=True)
        # A stack of work: each entry is the first number of some documents. 0 stands for a whole
        # `embed`, which also merges shards.
        self._firsts = [0]
        self._newest = 0  # the highest number of a document that the stack covers
        self._seen: object = None
        self._untidy = 0
        self._warm: set[str] = set()
        self._cancel, self._began = Event(), 0.0  # of the run under way
        self._commits = self._commits_embedded = self._commits_begun = 0
        self._warning = ""
        self._is_reading = self._is_waiting = False

    def start(self) -> None:
        """It returns when the models are loaded."""
        self._attempt(self._warm_up)
        self._thread.start()

    def wake(self, has_new_documents: bool = False) -> None:
        """Call it after any commit."""
        self._commits += has_new_documents
        self._woken.set()

    def give_way(self, is_reading: bool) -> None:
        """Call it often. A long run stops for newer documents, and keeps its vectors.

        While a large change `is_reading`, none begins, since words come first.
        """
        was_reading, self._is_reading = self._is_reading, is_reading
        if was_reading and not is_reading:
            self._woken.set()
        has_had_its_turn = self._began and time.monotonic() > self._began + _TURN_SECONDS
        if self._commits > self._commits_begun and has_had_its_turn:
            self._cancel.set()

    @property
    def has_caught_up(self) -> bool:
        """Whether the documents of the last update have their vectors."""
        return self._commits_embedded == self._commits

    def close(self) -> None:
        self._is_closed = True
        self._cancel.set()
        self._woken.set()
        if self._thread.is_alive():
            self._thread.join(_STOP_SECONDS)

    def _run(self) -> None:
        pause = _RETRY_SECONDS
        while not self._is_closed:
            self._woken.clear()
            if not self._attempt(self._work):
                self._woken.wait(pause)
                pause = min(2 * pause, _LONGEST_RETRY_SECONDS)
                continue
            pause = _RETRY_SECONDS
            if self._is_waiting:
                self._woken.wait()
            elif not self._firsts and not self._woken.wait(_TIDY_SECONDS if self._untidy else None):
                self._firsts.append(0)

    def _attempt(self, work: Callable[[], None]) -> bool:
        try:
            with cancellable() as self._cancel:
                if not self._is_closed:
                    work()
            self._warning = ""
        except CancelledWorkError:
            pass
        except BusyError:  # That is another `embed`, which does this work.
            return False
        except Exception as error:  # Even a lack of memory may pass, so the thread lives on.
            if self._warning != (warning := described(error)):
                log.warning("New documents get no vectors for now. %s", warning)
            self._warning = warning
            return False
        return True

    def _warm_up(self) -> None:
        sets = self._reader.read(lambda snapshot: snapshot.serving_sets)
        for model in {found.model for found in sets} - self._warm:
            warm_up_embedding(self._reader.folder, self._reader, self._request(model))
            self._warm.add(model)

    def _work(self) -> None:
        """One entry of the stack. It stays there if it is cancelled, or fails."""
        self._began, self._commits_begun, self._is_waiting = 0.0, self._commits, False
        self._reader.read(self._note_new_documents)
        self._warm_up()
        if self._firsts:
            first = self._firsts[-1]
            lacking = self._reader.read(_lacking, first)
            if self._is_reading and any(count > _FEW for count in lacking.values()):
                self._is_waiting = True
                return
            if not any(lacking.values()):  # Tidying reports no progress, and must give way too.
                self._began = time.monotonic()
            must_tidy = self._untidy and not first
            models = [model for model, count in lacking.items() if count or must_tidy]
            for model in models:
                request = self._request(model)
                embed_index(self._reader.folder, self._reader, request, self._report, first)
            self._commits_embedded = self._commits_begun
            self._label()
            self._firsts.pop()
            self._untidy = self._untidy + len(models) if first else 0
            if self._untidy >= _MOST_UNTIDY and not self._firsts:
                self._firsts.append(0)
        self._commits_embedded = self._commits_begun

    def _note_new_documents(self, snapshot: FolderSnapshot) -> None:
        newest = int(snapshot.summary.numbers.max(initial=0))
        seen = [found.number for found in snapshot.serving_sets]
        if (seen != self._seen or newest < self._newest) and not self._firsts:
            self._firsts.append(0)
        if newest > self._newest and self._seen is not None:
            self._firsts.append(self._newest + 1)
        self._newest, self._seen = newest, seen

    def _label(self) -> None:
        for field in self._reader.read(_unlabelled_fields):
            from searchlab.jobs.annotate_index import annotate  # It imports torch.

            reader = self._reader
            annotate(reader.folder, reader, None, field, reader.device, self._report)

    def _request(self, model: str) -> EmbedRequest:
        return EmbedRequest(model=model, device=self._reader.device)

    def _report(self, activity: str, done: float, total: int | None) -> None:
        self._began = self._began or time.monotonic()  # Loading a model is no part of a turn.
        stop_if_cancelled()
        self._progress(activity, done, total)


def _lacking(snapshot: FolderSnapshot, first: int) -> dict[str, int]:
    """For each model, how many of the documents from this number on lack its vectors."""
    is_wanted = snapshot.summary.numbers >= first
    return {
        found.model: int((snapshot.vectors_of(found).pending & is_wanted).sum())
        for found in snapshot.serving_sets
    }


def _unlabelled_fields(snapshot: FolderSnapshot) -> list[str]:
    labels = snapshot.labels
    return [field for field, annotator in labels.annotators.items() if labels.unlabelled(annotator)]
