"""`searchlab index`."""

from dataclasses import asdict

import click

from searchlab.commands import options
from searchlab.commands.terminal import print_json, show_progress


@click.command()
@options.index_argument
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@options.encoding_option
@options.format_option("text")
@options.quiet_option
def index(name: str, sources: tuple[str, ...], encoding: str | None, style: str) -> None:
    """Create an index, or add and replace documents in one.

    Each SOURCE is a JSON Lines file with an id, a title and a text on each line. Other fields
    become metadata. If any line is bad, nothing changes.

    \b
    Example:
      searchlab index sample corpora/sample/corpus.jsonl
    """
    from searchlab.api.index import Index

    with show_progress() as progress:
        changes = asdict(Index(name).update(*sources, encoding=encoding, progress=progress))
    if style == "json":
        print_json(changes)
    else:
        click.echo(", ".join(f"{count:,} {kind}" for kind, count in changes.items()) + ".")
