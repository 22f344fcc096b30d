"""The `searchlab` command, and how it fails."""

import gc
import io
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any, ClassVar

import click

from searchlab import SearchlabError, UsageError
from searchlab.commands.flags import with_flags
from searchlab.commands.options import quiet_option
from searchlab.commands.terminal import show_messages
from searchlab.messages import described

# The commands of each module in this folder.
_MODULES = {
    "update": ("index",),
    "maintenance": ("delete", "compact", "check", "default-ranker"),
    "inspection": ("info", "show", "analyze"),
    "search": ("search", "ask", "run"),
    "serve": ("serve",),
    "mcp": ("mcp",),
    "compare": ("compare",),
    "judgments": ("judgments",),
    "corpus": ("corpus",),
    "embed": ("embed", "encode", "annotate"),
    "train": ("train",),
    "predict": ("predict",),
}


class _LateCommands(Mapping[str, click.Command]):
    """Only the command that runs is imported."""

    _homes: ClassVar = {name: module for module, names in _MODULES.items() for name in names}

    def __getitem__(self, name: str) -> click.Command:
        module = import_module(f"searchlab.commands.{self._homes[name]}")
        command: click.Command = getattr(module, name.replace("-", "_"))
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(self._homes)

    def __len__(self) -> int:
        return len(self._homes)


class _Misuse(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with show_messages(ctx):
                result = super().invoke(ctx)
            print(end="", flush=True)
        except BrokenPipeError:  # As with `| head`. Python's flush at exit must not fail too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return None
        except (SearchlabError, OSError) as error:
            failure = _Misuse if isinstance(error, UsageError) else click.ClickException
            raise failure(with_flags(described(error))) from error
        return result


@click.group(cls=_Commands, commands=_LateCommands(), context_settings={"max_content_width": 100})
@click.version_option(package_name="searchlab")
@quiet_option
def cli() -> None:
    """Index documents, search them by words and by meaning, and compare the two.

    INDEX is a folder. A name with no slash means indexes/NAME, or $SEARCHLAB_HOME/NAME.
    On an OpenSearch cluster, it is opensearch+https://HOST:9200/NAME.
    """


def main() -> None:
    gc.set_threshold(100_000)  # Imports and indexing make many objects, and few cycles.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A terminal may lack a document's script.
    try:
        cli(prog_name="searchlab")
    except SystemExit as stop:
        # After Ctrl-C, Python would wait for a thread to finish the model's batch.
        if isinstance(stop.__context__, click.Abort) and threading.active_count() > 1:
            sys.stdout.flush()
            os._exit(1)
        raise
    finally:
        gc.freeze()  # Otherwise exiting scans all of torch's objects for cycles.
