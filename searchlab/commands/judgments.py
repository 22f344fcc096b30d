"""`searchlab judgments`."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from searchlab import SearchlabError, UsageError
from searchlab.commands import options
from searchlab.commands.terminal import print_result
from searchlab.files import expand_home, write_whole
from searchlab.messages import plural, shortened

log = logging.getLogger(__name__)

_OUTPUT = click.Path(dir_okay=False)
_LISTED_CHARACTERS = 80


@click.command()
@options.index_argument
@click.option("--add", metavar="QUERIES", help="Store a file's queries, to be graded.")
@click.option("--add-qrels", metavar="FILE", help="Store a file's grades, such as an export.")
@click.option("--remove", metavar="ID", help="Drop a query and its grades.")
@click.option(
    "--save-qrels", type=_OUTPUT, metavar="FILE", help="TREC's form, or JSON Lines for .jsonl."
)
@click.option("--save-queries", type=_OUTPUT, metavar="FILE.jsonl", help="Write the queries.")
@options.query_field_option
@options.encoding_option
@options.foreign_options
@options.output_options("text")
def judgments(
    name: str,
    add: str | None,
    add_qrels: str | None,
    remove: str | None,
    save_qrels: str | None,
    save_queries: str | None,
    style: str,
    **reading: Any,
) -> None:
    """List, add or export the queries and grades that an index keeps.

    QUERIES is read as by `run`. Grade their hits on the page of `serve`; then `compare` needs no
    files.

    \b
    Examples:
      searchlab judgments papers --add questions.txt
      searchlab judgments papers --save-queries queries.jsonl --save-qrels qrels.txt
      searchlab judgments copy --add queries.jsonl --add-qrels qrels.txt
    """
    if remove is not None and (add or add_qrels or save_qrels or save_queries):
        raise UsageError("--remove goes alone; save the grades first if you want a copy.")
    if save_queries and not _is_json_lines(save_queries):
        raise UsageError("The queries are saved as JSON Lines; give a name that ends in .jsonl.")
    index = options.open_index(name)
    judging = index.judging
    if save_qrels:
        options.check_output(save_qrels, "the grades", index, [add, add_qrels, save_queries])
    if save_queries:
        options.check_output(save_queries, "the queries", index, [add, add_qrels])
    if remove is not None:
        judging.remove_query(remove)
    before, added = len(judging.queries()), []
    if add_qrels is not None:
        count = judging.add_qrels(add_qrels, add, **reading)
        added.append(plural(count, "grade"))
    elif add is not None:
        judging.add_queries(add, **reading)
    if add is not None:
        added.insert(0, plural(len(judging.queries()) - before, "query", "queries"))
    if added:
        log.info("Added %s.", " and ".join(added))
    texts = {}
    if save_qrels:
        texts[save_qrels] = judging.qrels_text("jsonl" if _is_json_lines(save_qrels) else "trec")
    if save_queries:
        texts[save_queries] = judging.queries_text()
    if empty := [path for path, text in texts.items() if not text]:
        raise SearchlabError(f"The index has nothing to save to {empty[0]} yet.")
    for path, text in texts.items():
        write_whole(expand_home(path), [text])
        log.info("Wrote %s.", path)
    queries, lines = judging.queries(), []
    if queries and not added and remove is None and not texts:
        width = min(max(len("id"), *(len(query.id) for query in queries)), 24)
        lines.append(f"graded  relevant  {'id':<{width}}  query")
        for query in queries:
            text = shortened(query.text, _LISTED_CHARACTERS)
            lines.append(f"{query.graded:>6}  {query.relevant:>8}  {query.id:<{width}}  {text}")
    grades = plural(sum(query.graded for query in queries), "grade")
    lines.append(f"The index keeps {plural(len(queries), 'query', 'queries')} and {grades}.")
    print_result(style, queries, *lines)
    with suppress(SearchlabError):  # An index that cannot be searched still gives its grades.
        if queries and not texts and (shortage := judging.shortage()):
            log.warning("%s", shortage)


def _is_json_lines(path: str) -> bool:
    return Path(path).suffix.lower() in (".jsonl", ".ndjson", ".json")
