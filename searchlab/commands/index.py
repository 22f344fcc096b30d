"""`searchlab index`."""

from dataclasses import asdict
from typing import Any

import click

from searchlab.commands import options
from searchlab.commands.terminal import print_json, show_progress


@click.command()
@options.index_argument
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@click.option("--language", metavar="L", help="A Snowball language, such as german or de.")
@click.option("--stemmer", metavar="NAME", help="A Snowball stemmer, such as porter, or none.")
@click.option("--stopwords", metavar="FILE|none", help="The words to leave out.")
@click.option("--id-prefix", metavar="TEXT", help="Put this before each id of these sources.")
@click.option("--prune", is_flag=True, help="Allow dropping over half of a source's documents.")
@options.encoding_option
@options.format_option("text")
@options.quiet_option
def index(name: str, sources: tuple[str, ...], style: str, **settings: Any) -> None:
    """Create an index, or bring it up to date.

    Each SOURCE is a JSON Lines file, or - for stdin, with an id, a title and a text on each line.
    Other fields become metadata. If any line is bad, nothing changes. With no SOURCE, it refreshes
    every file that the index was given, and its vectors.

    \b
    Example:
      searchlab index sample corpora/sample/corpus.jsonl
    """
    from searchlab.api.index import Index

    with show_progress() as progress:
        changes = asdict(Index(name).update(*sources, **settings, progress=progress))
    if style == "json":
        print_json(changes)
    else:
        click.echo(", ".join(f"{count:,} {kind}" for kind, count in changes.items()) + ".")
