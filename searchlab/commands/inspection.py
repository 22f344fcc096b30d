"""`searchlab info`, `show` and `analyze`."""

import json

import click

from searchlab.commands import options
from searchlab.commands.terminal import print_json, print_result
from searchlab.messages import plural, printable, printable_lines


@click.command()
@options.index_argument
@options.foreign_options
@options.output_options("text")
def info(name: str, style: str) -> None:
    """Describe an index: its documents, analysis, vectors and judgments.

    \b
    Example:
      searchlab info sample
    """
    facts = options.open_index(name).info()
    deleted = f", and {facts.deleted:,} deleted" if facts.deleted else ""
    rows = [
        ("path", facts.path),
        ("documents", f"{facts.documents:,}{deleted}"),
    ]
    storage = [
        ("size", f"{facts.bytes / 1e6:,.1f} MB, {plural(facts.segments, 'segment')}"),
        ("format", str(facts.format)),
        ("analysis", f"{facts.stemmer} stemmer, {plural(facts.stop_words, 'stop word')}"),
    ]
    rows += storage if facts.format else []  # An index that searchlab did not make has none.
    rows.append(("default ranker", facts.default_ranker))
    for path, count in facts.sources.items():
        rows.append(("source", f"{path}: {plural(count, 'document')}"))
    for vectors in facts.vectors:
        notes = [plural(vectors.passages, "passage")]
        notes += ["truncated"] * vectors.truncate + ["int8"] * vectors.fast
        notes += ["searched approximately"] * vectors.approximate
        if vectors.weight:
            notes.append(f"weight {vectors.weight:g}")
        if vectors.missing:
            notes.append(f"{plural(vectors.missing, 'document')} not yet embedded")
        rows.append(("vectors", f"{vectors.model}: {', '.join(notes)}"))
    if not facts.vectors:
        rows.append(("vectors", "none"))
    if (cache := facts.cache).passages:
        size = f"{plural(cache.passages, 'passage')}, {cache.bytes / 1e6:,.1f} MB"
        rows.append(("vector cache", size))
    for labels in facts.annotations:
        gap = f", {plural(labels.missing, 'document')} not yet labelled" * bool(labels.missing)
        rows.append(("annotation", f"{labels.field}: {labels.model}{gap}"))
    if (kept := facts.judgments).queries:
        counts = f"{plural(kept.queries, 'query', 'queries')}, {plural(kept.grades, 'grade')}"
        stale = f", {kept.changed:,} from before the document changed" * bool(kept.changed)
        rows.append(("judgments", counts + stale))
    print_result(style, facts, *(f"{label:<16}{value}" for label, value in rows))


@click.command()
@options.index_argument
@click.argument("key", metavar="ID")
@options.foreign_options
@options.output_options("text")
def show(name: str, key: str, style: str) -> None:
    """Print a document as the index holds it.

    \b
    Example:
      searchlab show sample lost-property
    """
    document = options.open_index(name).document(key)
    if style == "json":
        print_json(document.as_json())
        return
    rows = [("id", document.id), ("title", document.title), ("source", document.source)]
    for label, value in [*rows, *document.metadata.items()]:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        click.echo(printable(f"{label}: {text}"))
    if document.text or not (document.is_picture or document.is_video):
        click.echo("\n" + printable_lines(document.text))


@click.command(context_settings={"ignore_unknown_options": True})
@options.index_argument
@click.argument("text")
@options.foreign_options
@options.output_options("text")
def analyze(name: str, text: str, style: str) -> None:
    """Show the terms by which an index knows a text.

    \b
    Example:
      searchlab analyze sample "The laptops were stolen"
    """
    terms = options.open_index(name).analyze(text)
    print_result(style, terms, " ".join(terms))
