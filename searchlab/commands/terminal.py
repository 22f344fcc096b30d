"""Results go to stdout; progress and warnings go to stderr."""

import json
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from searchlab.commands.flags import with_flags
from searchlab.messages import printable
from searchlab.progress import Progress

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

log = logging.getLogger(__name__)

QUIET = "searchlab.quiet"
WATCHING = "searchlab.watching"
# The first estimate comes early, since it tells the reader whether to wait.
_SECONDS_TO_FIRST_LINE = 3
_SECONDS_BETWEEN_LINES = 15


def print_json(value: Any) -> None:
    """The library's reports are dataclasses, whose fields are the JSON keys."""
    click.echo(json.dumps(value, indent=2, default=asdict))


def print_result(style: str, value: Any, *lines: str) -> None:
    """The value with --format json, and else the lines, made safe for a terminal."""
    if style == "json":
        print_json(value)
    elif lines:
        click.echo("\n".join(map(printable, lines)))


def shows_links() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def hyperlink(text: str, url: str | None) -> str:
    """An OSC 8 link on a terminal. The URL is percent-encoded, so it cannot end the code."""
    text = printable(text)
    return f"\x1b]8;;{url}\x1b\\{text}\x1b]8;;\x1b\\" if url and shows_links() else text


def console() -> "Console":
    """It never reads text as markup, and in a pipe it is 100 columns wide."""
    from rich.console import Console

    width = None if sys.stdout.isatty() else 100
    return Console(markup=False, emoji=False, highlight=False, width=width)


def new_table() -> "Table":
    from rich import box
    from rich.table import Table

    return Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))


@contextmanager
def show_messages(context: click.Context) -> Iterator[None]:
    """Print the library's warnings, and its notes unless --quiet is given."""
    noted: set[str] = set()  # With --watch, each update would repeat them.

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            message = printable(record.getMessage())
            if not record.name.startswith("searchlab.commands"):  # These echo the user's words.
                message = with_flags(message)
            if record.levelno >= logging.WARNING:
                print(f"Warning: {message}", file=sys.stderr)
            elif not context.meta.get(QUIET) and message not in noted:
                print(message, file=sys.stderr)
                if context.meta.get(WATCHING) and record.name != __name__:
                    noted.add(message)

    # The hub's client would add its own account of a failure.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    logger, handler = logging.getLogger("searchlab"), Handler()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def show_progress() -> Iterator[Progress]:
    """A bar on a terminal, and a line now and then in a log."""
    meta = click.get_current_context().meta
    if meta.get(QUIET) or meta.get(WATCHING) or not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        yield _ProgressLines()
        return
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), "{task.fields[count]}", progress.TimeRemainingColumn()
    bar = progress.Progress(
        "{task.description}", *columns, "left", console=Console(stderr=True), transient=True
    )
    with ExitStack() as stack:

        def show(activity: str, done: float, total: int | None) -> None:
            if not bar.tasks:  # It starts late, as a model's download draws a bar first.
                stack.enter_context(bar).add_task(activity, total=total, count="")
            if (bar.tasks[0].description, bar.tasks[0].total) != (activity, total):
                bar.reset(bar.task_ids[0], description=activity, total=total, count="")
            bar.update(bar.task_ids[0], completed=done, count=_count(done, total))

        yield show


class _ProgressLines:
    def __init__(self) -> None:
        self._started: float | None = None
        self._wait: float = _SECONDS_TO_FIRST_LINE

    def __call__(self, activity: str, done: float, total: int | None) -> None:
        now = time.monotonic()
        if self._started is None or not done:  # A job of several parts starts each at 0.
            self._started, self._wait = now, _SECONDS_TO_FIRST_LINE
        if done and now - self._started >= self._wait:
            self._wait = now - self._started + _SECONDS_BETWEEN_LINES
            if total is None:
                log.info("%s: %s done.", activity, _count(done, total))
            else:
                left = timedelta(seconds=round((now - self._started) * (total - done) / done))
                log.info("%s: %s, %s left.", activity, _count(done, total), left)


def _count(done: float, total: int | None) -> str:
    """A part of a long document moves the bar and the time left, but is not counted."""
    count = f"{int(done):,}"
    return count if total is None else f"{count} of {total:,}"
