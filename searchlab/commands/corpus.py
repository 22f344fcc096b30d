"""`searchlab corpus`."""

from typing import Any

import click

import searchlab
from searchlab.commands import options
from searchlab.commands.terminal import print_result, show_progress


@click.group()
def corpus() -> None:
    """Download public test collections.

    \b
    Example:
      searchlab corpus get scifact
    """


@corpus.command()
@click.argument("name")
@click.option("-o", "--output", default="corpora", metavar="DIR", help="Default: corpora.")
@click.option(
    "--mirror", metavar="URL", envvar="SEARCHLAB_MIRROR", help="A web folder that has NAME.zip."
)
@click.option("--md5", metavar="SUM", help="The archive's checksum, if it is not one of BEIR's.")
@options.output_options("text")
def get(name: str, style: str, **arguments: Any) -> None:
    """Download a BEIR collection, verify it, and unpack it to DIR/NAME."""
    with show_progress() as progress:
        folder = searchlab.get_collection(name, progress=progress, **arguments)
    print_result(style, {"path": str(folder)}, f"Saved {folder}. Its authors' licence applies.")


@corpus.command("list")
@options.output_options("text")
def list_names(style: str) -> None:
    """Name the collections that `get` knows."""
    print_result(style, list(searchlab.COLLECTIONS), *searchlab.COLLECTIONS)
