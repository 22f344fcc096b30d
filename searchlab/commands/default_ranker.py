"""`searchlab default-ranker`."""

import click

import searchlab
from searchlab import UsageError
from searchlab.commands import options
from searchlab.commands.terminal import print_json
from searchlab.messages import printable


@click.command("default-ranker")
@options.index_argument
@click.argument("spec", required=False)
@click.option("--clear", is_flag=True, help="Go back to rerank, or to tfidf without vectors.")
@options.output_options("text")
def default_ranker(name: str, spec: str | None, clear: bool, style: str) -> None:
    """Show, set or clear the ranker that a search uses when it names none.

    \b
    Examples:
      searchlab default-ranker sample bm25
      searchlab default-ranker sample --clear
    """
    if clear and spec is not None:
        raise UsageError("Give a ranker or --clear, not both.")
    index = searchlab.Index.open(name)
    if clear or spec is not None:
        index.set_default_ranker(spec)
    default = index.default_ranker()
    if style == "json":
        print_json({"default_ranker": default})
    else:
        click.echo(f"The default ranker is {printable(default)}.")
