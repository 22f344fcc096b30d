"""`searchlab show`."""

import json

import click

import searchlab
from searchlab.commands import options
from searchlab.commands.terminal import print_json
from searchlab.messages import printable, printable_lines


@click.command()
@options.index_argument
@click.argument("key", metavar="ID")
@options.output_options("text")
def show(name: str, key: str, style: str) -> None:
    """Print a document as the index holds it.

    \b
    Example:
      searchlab show sample lost-property
    """
    document = searchlab.Index.open(name).document(key)
    if style == "json":
        print_json(document.as_json())
        return
    rows = [("id", document.id), ("title", document.title), ("source", document.source)]
    for label, value in [*rows, *document.metadata.items()]:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        click.echo(printable(f"{label}: {text}"))
    if not document.is_picture:
        click.echo("\n" + printable_lines(document.text))
