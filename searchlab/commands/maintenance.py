"""`searchlab delete`, `compact`, `check` and `default-ranker`."""

import re

import click

import searchlab
from searchlab import SearchlabError, UsageError
from searchlab.commands import options
from searchlab.commands.terminal import print_result, show_progress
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
    print_result(style, {"removed": removed}, f"Deleted {plural(removed, 'document')}.")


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
    with show_progress() as progress:
        index.compact(progress=progress)
    after = index.info().bytes
    sizes = f"from {before / 1e6:,.1f} MB to {after / 1e6:,.1f} MB"
    print_result(style, {"bytes_before": before, "bytes": after}, f"Compacted {sizes}.")


@click.command()
@options.index_argument
@click.option("--repair", is_flag=True, help="Mend what is damaged, and say what was lost.")
@options.output_options("text")
def check(name: str, repair: bool, style: str) -> None:
    """Verify every file and document by its checksum. It fails if any is damaged.

    \b
    Example:
      searchlab check sample
    """
    report = searchlab.Index(name).check(repair=repair)
    lines = []
    for problem in report.repaired + report.problems:
        what = f"the document {problem.document!r}" if problem.document else problem.file
        state = f"was {problem.fault}; mended" if problem in report.repaired else ""
        lines.append(f"{what} {state or 'is ' + problem.fault}")
    if any(re.search(r"^models/|faiss$", problem.file) for problem in report.repaired):
        lines.append("The damaged vectors were dropped; `searchlab embed` makes them again.")
    if not report.problems and not report.losses:
        lines.append(f"All {plural(report.files, 'file')} are whole.")
    print_result(style, report, *lines, *report.losses)
    if report.problems:
        by_hand = "`index` reads these again from their sources, or `delete` drops them"
        cure = by_hand if repair else "run `check --repair`"
        raise SearchlabError(f"The index is damaged; {cure}.")


@click.command("default-ranker")
@options.index_argument
@click.argument("spec", required=False)
@click.option("--clear", is_flag=True, help="Go back to rerank, or to tfidf without vectors.")
@options.foreign_options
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
    index = options.open_index(name)
    if clear or spec is not None:
        index.set_default_ranker(spec)
    default = index.default_ranker()
    print_result(style, {"default_ranker": default}, f"The default ranker is {default}.")
