"""`searchlab embed`."""

from typing import Any

import click

import searchlab
from searchlab.commands import options
from searchlab.commands.terminal import print_json, show_progress
from searchlab.messages import plural


@click.command()
@options.index_argument
@click.option(
    "--model",
    metavar="M",
    help="minilm, e5, multilingual, a Hugging Face name, or a folder such as ./my-model. "
    "Default: the index's first model, else minilm.",
)
@click.option(
    "--picture-model",
    metavar="M",
    help="The ViT classifier that looks at pictures, unless --model is a CLIP. "
    "Default: as before, else google/vit-base-patch16-224.",
)
@click.option(
    "--train",
    type=click.Choice(["bert", "elmo", "static"]),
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
    if style == "json":
        print_json(report)
    elif report.documents:
        reused = f" ({report.reused:,} reused)" if report.reused else ""
        texts, passages = report.documents - report.pictures, report.passages - report.pictures
        parts = [f"{plural(texts, 'document')} as {plural(passages, 'passage')}"] * bool(texts)
        parts += [plural(report.pictures, "picture")] * bool(report.pictures)
        click.echo(f"Embedded {' and '.join(parts)}{reused} with {report.model}.")
    else:
        click.echo(f"No document lacks vectors from {report.model}.")
