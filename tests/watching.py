"""A watch on a thread, and ways to wait for it that assert no timing."""

import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from threading import Event, Thread

from support import ids, saved, stored_documents

_marks = count()


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It did not happen."
        time.sleep(0.02)


def texts(index):
    return {key: text for key, _, text, _ in stored_documents(index)}


def wait_for_word(index, word, *keys):
    wait_for(lambda: sorted(ids(index.search(word, 10_000, "bm25", fold=False))) == sorted(keys))


def catch_up(index, folder="d"):
    """Once a later change is in, the watch has seen the earlier ones."""
    word = f"mark{next(_marks)}"
    saved(word, f"{folder}/mark.txt")
    wait_for_word(index, word, f"{Path(folder).name}/mark.txt")


@contextmanager
def watching(index, *sources, **options):
    """Gives the list of updates, once it has the first."""
    stop, updates, failures = Event(), [], []
    stream = index.watch(*sources, stop=stop, **options)

    def run():
        try:
            for changes in stream:
                updates.append(changes)
        except BaseException as error:
            failures.append(error)

    (thread := Thread(target=run)).start()
    try:
        wait_for(lambda: updates or failures)
        yield updates
    finally:
        stop.set()
        thread.join()
        if failures:
            raise failures[0]
