"""`searchlab compact`."""

import click

import searchlab
from searchlab.commands import options
from searchlab.commands.terminal import print_json


@click.command()
@options.index_argument
@options.output_options("text")
def compact(name: str, style: str) -> None:
    """Give back the space of deleted and replaced documents. No result changes.

    \b
    Example:
      searchlab compact sample
    """
    index = searchlab.Index.open(name)
    before = index.info().bytes
    index.compact()
    after = index.info().bytes
    if style == "json":
        print_json({"bytes_before": before, "bytes": after})
    else:
        click.echo(f"Compacted from {before / 1e6:,.1f} MB to {after / 1e6:,.1f} MB.")
