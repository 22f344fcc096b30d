"""--watch, which `index` runs until it is interrupted, and `serve` on a thread."""

import gc
import json
import logging
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from threading import Event, Thread
from typing import Any

import click

import searchlab
from searchlab.commands.terminal import WATCHING, show_progress
from searchlab.progress import Progress

log = logging.getLogger(__name__)

_START_SECONDS = 15  # A server waits no longer for the first update, or for a watch to end.
_ENDING_SIGNALS = signal.SIGINT, signal.SIGTERM

watch_option = click.option(
    "--watch", is_flag=True, help="Update the index whenever a file changes, until interrupted."
)


def until_interrupted(
    index: "searchlab.Index", sources: Sequence[str], arguments: Mapping[str, Any], style: str
) -> None:
    stop = Event()
    with (
        _watching(stop) as progress,
        closing(index.watch(*sources, stop=stop, progress=progress, **arguments)) as updates,
    ):
        for number, changes in enumerate(updates):
            _show(changes, style)
            gc.collect()  # With main()'s high threshold, old commits would stay mapped.
            if not number:
                gc.freeze()
                log.info("Watching for changes; Ctrl-C ends it.")


@contextmanager
def in_background(index: "searchlab.Index", style: str) -> Iterator["Background"]:
    with _watching(Event()) as progress, closing(Background(index, style, progress)) as background:
        yield background


class Background:
    """What cannot be watched is refused at once, and the rest waits for `start`."""

    def __init__(self, index: "searchlab.Index", style: str, progress: Progress) -> None:
        self._stop, self._is_fresh, self._may_show = Event(), Event(), Event()
        self._updates = index.watch(stop=self._stop, progress=progress)
        self._style = style
        self._thread = Thread(target=self._run, name="watch", daemon=True)

    def start(self) -> None:
        """It returns once the index is up to date and the models are loaded, if that is soon."""
        if self._thread.ident is None:
            self._thread.start()
            self._is_fresh.wait(_START_SECONDS)
            gc.freeze()  # Or a collection would hold up searches while it scans torch's objects.

    def show_updates(self) -> None:
        self._may_show.set()

    def close(self) -> None:
        self._stop.set()
        self._may_show.set()
        if self._thread.is_alive():
            self._thread.join(_START_SECONDS)

    def _run(self) -> None:
        try:
            for changes in self._updates:
                self._is_fresh.set()
                self._may_show.wait()
                with suppress(OSError):  # Whoever read the address may have closed the pipe.
                    _show(changes, self._style)
        except searchlab.SearchlabError as error:
            log.warning("The files are not watched. %s", error)
        finally:
            self._is_fresh.set()


@contextmanager
def _watching(stop: Event) -> Iterator[Progress]:
    """Ctrl-C is the usual end, and no failure. A service manager's SIGTERM is the same."""

    def interrupt(*_: object) -> None:
        stop.set()  # Python drops an exception that is raised during a finalizer.
        raise KeyboardInterrupt

    click.get_current_context().meta[WATCHING] = True
    heard = [one for one in _ENDING_SIGNALS if signal.getsignal(one) != signal.SIG_IGN]
    usual = {one: signal.signal(one, interrupt) for one in heard}
    try:
        with suppress(KeyboardInterrupt), show_progress() as progress:
            yield progress
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def _show(changes: "searchlab.Changes", style: str) -> None:
    as_text = f"{time.strftime('%H:%M:%S')}  {changes}."
    click.echo(json.dumps(asdict(changes)) if style == "json" else as_text)
