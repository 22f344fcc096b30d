"""`searchlab compact`."""

import click

from searchlab.commands import options
from searchlab.commands.terminal import print_json


@click.command()
@options.index_argument
@options.format_option("text")
@options.quiet_option
def compact(name: str, style: str) -> None:
    """Give back the space of deleted and replaced documents. No result changes.

    \b
    Example:
      searchlab compact sample
    """
    index = options.open_index(name)
    before = index.info().bytes
    index.compact()
    after = index.info().bytes
    if style == "json":
        print_json({"bytes_before": before, "bytes": after})
    else:
        click.echo(f"Compacted from {before / 1e6:,.1f} MB to {after / 1e6:,.1f} MB.")
