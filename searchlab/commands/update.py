"""`searchlab index`, which calls `Index.update`."""

import logging
import shlex
from collections import Counter
from typing import Any

import click

import searchlab
from searchlab.commands import options, watching
from searchlab.commands.flags import with_flags
from searchlab.commands.terminal import print_result, show_progress
from searchlab.messages import plural

log = logging.getLogger(__name__)

_NOT_FOR_READING = "language", "stemmer", "stopwords", "prune", "restore", "shards", "replicas"


@click.command()
@options.index_argument
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@click.option("--language", metavar="L", help="A Snowball language, such as german or de.")
@click.option("--stemmer", metavar="NAME", help="A Snowball stemmer, such as porter, or none.")
@click.option("--stopwords", metavar="FILE|none", help="The words to leave out.")
@click.option("--prune", is_flag=True, help="Allow dropping over half of a source's documents.")
@click.option("--restore", metavar="ID", multiple=True, help="Let a deleted document in again.")
@click.option("--shards", type=int, metavar="N", help="Of a new index on a cluster. Default: 3.")
@click.option("--replicas", type=int, metavar="N", help="On a cluster. Default: 1, given 2 nodes.")
@watching.watch_option
@click.option("--dry-run", is_flag=True, help="Show what would be read and skipped, and stop.")
@click.option("--images/--no-images", default=None, help="Take JPEG, PNG and WebP pictures too.")
@click.option("--max-pages", type=int, metavar="N", help="Of a site. Default: 10,000.")
@click.option("--delay", type=float, metavar="SECONDS", help="Between requests. Default: 1.")
@click.option("--videos/--no-videos", default=None, help="Take MP4, MOV, WebM and MKV videos too.")
@options.reader_options
@options.output_options("text")
def index(
    name: str, sources: tuple[str, ...], watch: bool, dry_run: bool, style: str, **arguments: Any
) -> None:
    """Create an index, or bring it up to date.

    A SOURCE is a folder, a file, the URL of a site, or - for stdin. Text, Markdown, HTML, PDF,
    DOCX, PPTX, OpenDocument, EPUB, notebook and mail files are one document each, as is a workbook
    in a folder; JSON Lines, JSON, CSV, TSV, xlsx, Parquet, SQLite, TREC and SMART files have one
    for each record. If any record is bad, nothing changes. With no SOURCE, it refreshes all that
    the index was given, and its vectors.

    \b
    Examples:
      searchlab index sample corpora/sample/corpus.jsonl
      searchlab index manual docs --include '*.md'
      searchlab index notes ~/notes --watch
      searchlab index guide https://docs.example.com/guide/
      searchlab index photos ~/Pictures --images
    """
    index = searchlab.Index(name)
    if watch and dry_run:
        raise searchlab.UsageError("Give --watch or --dry-run, not both.")
    if watch:
        if (arguments.pop("shards"), arguments.pop("replicas")) != (None, None):
            raise searchlab.UsageError("--shards and --replicas cannot be given with --watch.")
        watching.until_interrupted(index, sources, arguments, style)
        return
    if dry_run:
        reading = {key: value for key, value in arguments.items() if key not in _NOT_FOR_READING}
        _show_preview(index.preview(*sources, **reading), style)
        return
    with show_progress() as progress:
        changes = index.update(*sources, progress=progress, **arguments)
    kinds = ["pictures"] * bool(arguments["images"]) + ["videos"] * bool(arguments["videos"])
    if kinds and (changes.added or changes.updated):
        embed = shlex.join(["searchlab", "embed", index.name])
        log.info("To find %s by what they show, run `%s`.", " and ".join(kinds), embed)
    print_result(style, changes, f"{changes}.")


def _show_preview(preview: "searchlab.Preview", style: str) -> None:
    skipped = [file._replace(reason=with_flags(file.reason)) for file in preview.skipped]
    lists: dict[str, Any] = {"read": preview.read, "skipped": skipped, "largest": preview.largest}
    as_json = {name: [file._asdict() for file in files] for name, files in lists.items()}
    lines = [f"read  {file.path} ({file.format})" for file in preview.read]
    lines += [f"skip  {file.path} ({file.reason})" for file in skipped]
    if len(preview.read) > 1:
        lines += ["", "Largest:"]
        lines += [f"{file.bytes:>15,} bytes  {file.path}" for file in preview.largest]
    formats = Counter(file.format for file in preview.read).most_common()
    details = [f"{sum(file.bytes for file in preview.read) / 1e6:,.1f} MB"]
    details += [f"{count:,} {name}" for name, count in formats]
    total = f"{plural(len(preview.read), 'file')} ({', '.join(details)})"
    lines += ["", f"Would read {total} and skip {len(skipped):,}. Nothing was changed."]
    print_result(style, as_json, *lines)
