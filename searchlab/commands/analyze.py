"""`searchlab analyze`."""

import click

import searchlab
from searchlab.commands import options
from searchlab.commands.terminal import print_json


@click.command(context_settings={"ignore_unknown_options": True})
@options.index_argument
@click.argument("text")
@options.output_options("text")
def analyze(name: str, text: str, style: str) -> None:
    """Show the terms by which an index knows a text.

    \b
    Example:
      searchlab analyze sample "The laptops were stolen"
    """
    terms = searchlab.Index.open(name).analyze(text)
    if style == "json":
        print_json(terms)
    else:
        click.echo(" ".join(terms))
