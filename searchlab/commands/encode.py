"""`searchlab encode`."""

from typing import Any

import click

import searchlab
from searchlab.commands import options
from searchlab.commands.terminal import print_result, show_progress
from searchlab.messages import plural, printable


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="DIR", required=True, help="The folder of vectors.")
@click.option("--model", metavar="M", help="As in `embed`. Default: as before, else minilm.")
@click.option("--truncate", is_flag=True, help="Embed only each document's first passage.")
@click.option("--passages", is_flag=True, help="A row for each passage, not for each document.")
@click.option("--parquet", is_flag=True, help="Write Parquet with the metadata, not .npy.")
@click.option("--fast", is_flag=True, help="Embed in int8, on the CPU.")
@click.option(
    "--replace", is_flag=True, help="Allow another model, other flags, or far fewer documents."
)
@options.machine_options
@options.reader_options
@options.output_options("text")
def encode(sources: tuple[str, ...], style: str, **arguments: Any) -> None:
    """Embed documents into a folder of vectors, with no index.

    SOURCE is anything that `index` reads, or an index. If it is killed, the same command resumes;
    on a newer export, it embeds only what is new.

    \b
    Example:
      searchlab encode corpora/sample/corpus.jsonl -o vectors
    """
    with show_progress() as progress:
        report = searchlab.encode(*sources, progress=progress, **arguments)
    what = f"{plural(report.rows, 'vector')} of {plural(report.documents, 'document')}"
    new = plural(report.passages - report.reused, "new passage")
    print_result(
        style, report, printable(f"{report.path} has {what}; {report.model} embedded {new}.")
    )
