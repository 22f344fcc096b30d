"""The `searchlab` command, and how it fails."""

import gc
import io
import os
import sys
import threading
from typing import Any

import click

from searchlab import SearchlabError, UsageError
from searchlab.commands.compare import compare
from searchlab.commands.corpus import corpus
from searchlab.commands.embed import annotate, embed, encode
from searchlab.commands.flags import with_flags
from searchlab.commands.inspection import analyze, info, show
from searchlab.commands.judgments import judgments
from searchlab.commands.maintenance import check, compact, default_ranker, delete
from searchlab.commands.options import quiet_option
from searchlab.commands.predict import predict
from searchlab.commands.search import ask, run, search
from searchlab.commands.serve import serve
from searchlab.commands.terminal import show_messages
from searchlab.commands.train import train
from searchlab.commands.update import index
from searchlab.messages import described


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


@click.group(cls=_Commands, context_settings={"max_content_width": 100})
@click.version_option(package_name="searchlab")
@quiet_option
def cli() -> None:
    """Index documents, search them by words and by meaning, and compare the two.

    INDEX is a folder. A name with no slash means indexes/NAME, or $SEARCHLAB_HOME/NAME.
    """


for command in (
    *(index, delete, compact, check, default_ranker),  # Keep an index.
    *(info, show, analyze, search, ask, run, serve),  # Read it.
    *(compare, judgments, corpus),  # Evaluate rankers.
    *(embed, encode, annotate, train, predict),  # Run and train models.
):
    cli.add_command(command)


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
        gc.freeze()  # Otherwise exiting scans all of numba's and torch's objects for cycles.
