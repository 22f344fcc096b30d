"""`searchlab info`."""

from dataclasses import asdict

import click

from searchlab.commands import options
from searchlab.commands.terminal import print_json
from searchlab.messages import plural, printable


@click.command()
@options.index_argument
@options.format_option("text")
@options.quiet_option
def info(name: str, style: str) -> None:
    """Describe an index: its documents, analysis, vectors and judgments.

    \b
    Example:
      searchlab info sample
    """
    facts = options.open_index(name).info()
    if style == "json":
        print_json(asdict(facts))
        return
    rows = [
        ("path", facts.path),
        (
            "documents",
            f"{facts.documents:,}" + f", and {facts.deleted:,} deleted" * bool(facts.deleted),
        ),
        ("size", f"{facts.bytes / 1e6:,.1f} MB, {plural(facts.segments, 'segment')}"),
        ("format", str(facts.format)),
        ("analysis", f"{facts.stemmer} stemmer, {plural(facts.stop_words, 'stop word')}"),
        ("default ranker", facts.default_ranker),
    ]
    for path, count in facts.sources.items():
        rows.append(("source", f"{path}: {plural(count, 'document')}"))
    for vectors in facts.vectors:
        notes = [plural(vectors.passages, "passage")]
        if vectors.truncate:
            notes.append("truncated")
        notes += ["int8"] * vectors.fast + ["searched approximately"] * vectors.approximate
        if vectors.missing:
            notes.append(f"{plural(vectors.missing, 'document')} not yet embedded")
        rows.append(("vectors", f"{vectors.model}: {', '.join(notes)}"))
    if not facts.vectors:
        rows.append(("vectors", "none"))
    for own in facts.annotations:
        gap = f", {plural(own.missing, 'document')} not yet labelled" * bool(own.missing)
        rows.append(("annotation", f"{own.field}: {own.model}{gap}"))
    if (kept := facts.judgments).queries:
        counts = f"{plural(kept.queries, 'query', 'queries')}, {plural(kept.grades, 'grade')}"
        stale = f", {kept.changed:,} from before the document changed" * bool(kept.changed)
        rows.append(("judgments", counts + stale))
    for label, value in rows:
        click.echo(f"{label:<16}{printable(value)}")
