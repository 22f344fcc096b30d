"""`searchlab ask`."""

from typing import Any

import click

import searchlab
from searchlab import UsageError
from searchlab.commands import options
from searchlab.commands.hit_formats import FORMATS
from searchlab.commands.terminal import print_json
from searchlab.messages import printable

_NO_ANSWER = dict.fromkeys(("answer", "score", "start", "end", "source"))


@click.command()
@options.index_argument
@click.argument("words", metavar="QUESTION", nargs=-1, required=True)
@click.option("--model", metavar="M", help="A qa model. Default: DistilBERT, tuned on SQuAD.")
@click.option("-k", type=int, default=5, show_default=True, help="How many passages to read.")
@options.ranker_option("It finds the passages. Default: the one that `info` names.")
@options.rerank_option
@options.where_option
@click.option("--min-score", type=float, metavar="X", help="Give no answer that scores lower.")
@options.device_option
@options.output_options("text")
def ask(
    name: str,
    words: tuple[str, ...],
    rankers: tuple[str, ...],
    rerank: str | None,
    style: str,
    **arguments: Any,
) -> None:
    """Find the words in the documents that answer a question, or say that none do.

    \b
    Example:
      searchlab ask sample "Where is lost property kept?"
    """
    specs = options.specs_of(rankers, rerank)
    if len(specs) > 1:
        raise UsageError("ask takes one --ranker.")
    answer = searchlab.Index.open(name).ask(
        " ".join(words), ranker=next(iter(specs), None), **arguments
    )
    if style == "json":
        print_json(answer.as_json() if answer else _NO_ANSWER)
    elif answer:
        click.echo(click.style(printable(answer.text), bold=True) + "\n")
        FORMATS["text"]([answer.source])
    else:
        click.echo("No answer was found.")
