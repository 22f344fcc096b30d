"""`searchlab check`."""

import re

import click

import searchlab
from searchlab import SearchlabError
from searchlab.commands import options
from searchlab.commands.terminal import print_json
from searchlab.messages import plural, printable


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
    if style == "json":
        print_json(report)
    else:
        for problem in report.repaired + report.problems:
            what = f"the document {problem.document!r}" if problem.document else problem.file
            state = f"was {problem.fault}; mended" if problem in report.repaired else ""
            click.echo(printable(f"{what} {state or 'is ' + problem.fault}"))
        if any(re.search(r"^models/|faiss$", problem.file) for problem in report.repaired):
            click.echo("The damaged vectors were dropped; `searchlab embed` makes them again.")
        for loss in report.losses:
            click.echo(printable(loss))
        if not report.problems and not report.losses:
            click.echo(f"All {plural(report.files, 'file')} are whole.")
    if report.problems:
        cure = (
            "`index` reads these again from their sources, or `delete` drops them"
            if repair
            else "run `check --repair`"
        )
        raise SearchlabError(f"The index is damaged; {cure}.")
