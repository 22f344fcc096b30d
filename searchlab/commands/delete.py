"""`searchlab delete`."""

import click

import searchlab
from searchlab import UsageError
from searchlab.commands import options
from searchlab.commands.terminal import print_json
from searchlab.messages import plural


@click.command()
@options.index_argument
@click.argument("ids", metavar="ID...", nargs=-1)
@click.option(
    "--source",
    "sources",
    metavar="PATH",
    multiple=True,
    help="Delete all of this source's documents, and forget it.",
)
@options.output_options("text")
def delete(name: str, ids: tuple[str, ...], sources: tuple[str, ...], style: str) -> None:
    """Delete documents by id. If any id is unknown, none is deleted.

    Their text is erased from the index's folder. Each stays out until its text changes, or
    `index --restore` asks for it.

    \b
    Example:
      searchlab delete sample lost-property
    """
    if not ids and not sources:
        raise UsageError("Name the ids to delete, or a --source.")
    removed = searchlab.Index.open(name).delete(*ids, sources=sources)
    if style == "json":
        print_json({"removed": removed})
    else:
        click.echo(f"Deleted {plural(removed, 'document')}.")
