"""`searchlab embed`, `encode` and `annotate`, which run a model over every document."""

from typing import Any

import click

import searchlab
from searchlab.commands import options
from searchlab.commands.terminal import print_result, show_progress
from searchlab.messages import plural


@click.command()
@options.index_argument
@click.option(
    "--model",
    metavar="M",
    help="minilm, granite, e5, multilingual, a Hugging Face name, a folder such as ./my-model, or "
    "an endpoint, http://HOST:PORT/v1#MODEL. Default: the index's first model, else minilm.",
)
@click.option(
    "--picture-model",
    metavar="M",
    help="The ViT classifier that looks at pictures, unless --model is a CLIP. "
    "Default: as before, else google/vit-base-patch16-224.",
)
@click.option(
    "--train",
    type=click.Choice(["bert", "modernbert", "elmo", "static"]),
    help="Train a model on the index's own documents, and keep it there as trained-bert and so on.",
)
@options.budget_options
@click.option(
    "--truncate/--no-truncate",
    default=None,
    help="Embed only each document's first passage. Default: as before, else all passages.",
)
@click.option(
    "--replace", is_flag=True, help="Make a new set of vectors. The old one serves until then."
)
@click.option(
    "--fast/--no-fast", default=None, help="Embed in int8, on the CPU. Default: as before."
)
@click.option("--from", "vectors_from", metavar="DIR", help="Take what `encode --passages` wrote.")
@options.machine_options
@options.output_options("text")
def embed(name: str, style: str, **settings: Any) -> None:
    """Store vectors for the documents that lack them.

    It commits as it goes: run it again after an interruption, or after adding documents.

    \b
    Example:
      searchlab embed sample --model minilm
      searchlab embed sample --train bert --minutes 1
    """
    with show_progress() as progress:
        report = searchlab.Index.open(name).embed(**settings, progress=progress)
    reused = f" ({report.reused:,} reused)" if report.reused else ""
    texts, passages = report.documents - report.pictures, report.passages - report.pictures
    noun = "video" if texts == report.videos else "document"
    parts = [f"{plural(texts, noun)} as {plural(passages, 'passage')}"] * bool(texts)
    parts += [plural(report.pictures, "picture")] * bool(report.pictures)
    if parts:
        print_result(style, report, f"Embedded {' and '.join(parts)}{reused} with {report.model}.")
    else:
        print_result(style, report, f"No document lacks vectors from {report.model}.")


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="DIR", required=True, help="The folder of vectors.")
@click.option("--model", metavar="M", help="As in `embed`. Default: as before, else minilm.")
@click.option("--truncate", is_flag=True, help="Embed only each document's first passage.")
@click.option("--passages", is_flag=True, help="A row for each passage, not for each document.")
@click.option("--parquet", is_flag=True, help="Write Parquet with the metadata, not .npy.")
@click.option("--fast", is_flag=True, help="Embed in int8, on the CPU.")
@click.option(
    "--replace", is_flag=True, help="Allow another model, other flags, or far fewer documents."
)
@options.machine_options
@options.reader_options
@options.output_options("text")
def encode(sources: tuple[str, ...], style: str, **arguments: Any) -> None:
    """Embed documents into a folder of vectors, with no index.

    SOURCE is anything that `index` reads, or an index. If it is killed, the same command resumes;
    on a newer export, it embeds only what is new.

    \b
    Example:
      searchlab encode corpora/sample/corpus.jsonl -o vectors
    """
    with show_progress() as progress:
        report = searchlab.encode(*sources, progress=progress, **arguments)
    what = f"{plural(report.rows, 'vector')} of {plural(report.documents, 'document')}"
    new = plural(report.passages - report.reused, "new passage")
    print_result(style, report, f"{report.path} has {what}; {report.model} embedded {new}.")


@click.command()
@options.index_argument
@click.argument("model", required=False)
@click.option("--field", metavar="NAME", required=True, help="What --where will call the label.")
@click.option("--drop", is_flag=True, help="Remove the field and its labels.")
@options.device_option
@options.output_options("text")
def annotate(name: str, model: str | None, field: str, drop: bool, device: str, style: str) -> None:
    """Store a classifier's label of each document, as metadata to filter by.

    MODEL defaults to the one that filled the field before.

    \b
    Examples:
      searchlab annotate papers ./topics --field topic
      searchlab search papers "vaccines" --where "topic = 'policy'"
    """
    if drop and model:
        raise click.UsageError("--drop takes no MODEL.")
    index = searchlab.Index.open(name)
    if drop:
        index.drop_annotation(field)
        print_result(style, {"field": field, "model": None, "labelled": 0, "labels": {}})
        return
    with show_progress() as progress:
        report = index.annotate(model, field=field, device=device, progress=progress)
    heading = f"Labelled {plural(report.labelled, 'document')}. By {report.field}, there are:"
    counts = (f"{count:>9,}  {label}" for label, count in report.labels.items())
    print_result(style, report, heading, *counts)
