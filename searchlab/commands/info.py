"""`searchlab info`."""

import click

import searchlab
from searchlab.commands import options
from searchlab.commands.terminal import print_json
from searchlab.messages import plural, printable


@click.command()
@options.index_argument
@options.output_options("text")
def info(name: str, style: str) -> None:
    """Describe an index: its documents, analysis, vectors and judgments.

    \b
    Example:
      searchlab info sample
    """
    facts = searchlab.Index.open(name).info()
    if style == "json":
        print_json(facts)
        return
    deleted = f", and {facts.deleted:,} deleted" if facts.deleted else ""
    rows = [
        ("path", facts.path),
        ("documents", f"{facts.documents:,}{deleted}"),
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
    for labels in facts.annotations:
        gap = f", {plural(labels.missing, 'document')} not yet labelled" * bool(labels.missing)
        rows.append(("annotation", f"{labels.field}: {labels.model}{gap}"))
    if (kept := facts.judgments).queries:
        counts = f"{plural(kept.queries, 'query', 'queries')}, {plural(kept.grades, 'grade')}"
        stale = f", {kept.changed:,} from before the document changed" * bool(kept.changed)
        rows.append(("judgments", counts + stale))
    for label, value in rows:
        click.echo(f"{label:<16}{printable(value)}")
