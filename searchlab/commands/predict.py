"""`searchlab predict`."""

import os
import re
from collections.abc import Callable
from typing import Any

import click

import searchlab
from searchlab import SearchlabError
from searchlab.commands import options
from searchlab.commands.terminal import print_json
from searchlab.files import expand_home
from searchlab.messages import printable, printable_lines

_FILE_NAME = re.compile(
    r"\S*\.[A-Za-z][A-Za-z0-9]{1,6}|[.~]*/\S+|.{1,80}\.(?i:[ct]sv|txt|jsonl?|xlsx|parquet|gz)"
)
_LINES: dict[str, Callable[[dict[str, Any]], str]] = {
    "classifier": lambda result: f"{printable(result['label'])}\t{result['score']:.3f}",
    "tagger": lambda result: printable(
        " ".join(map("/".join, zip(result["tokens"], result["tags"], strict=True)))
    ),
    "qa": lambda result: printable(result["answer"] or "(no answer)"),
    "translator": lambda result: printable(result["text"]),
    "gpt": lambda result: printable_lines(result["text"].strip()),
}


@click.command()
@click.argument("model")
@click.argument("given", metavar="[INPUT]", required=False)
@click.option("--text", "texts", multiple=True, help="The input itself. Repeat it for a pair.")
@click.option("--score", is_flag=True, help="Measure the model on a labelled INPUT.")
@options.example_options
@click.option("--beam", type=int, metavar="N", help="Search so many texts. Default: greedy.")
@click.option("--length-penalty", type=float, metavar="X", help="0 favours short ones. Default: 1.")
@click.option("--top-k", type=int, metavar="N", help="Sample among the N likeliest tokens.")
@click.option("--temperature", type=float, metavar="X", help="Sample; below 1, more cautiously.")
@click.option("--max-tokens", type=int, metavar="N", help="Write no more than so many.")
@click.option("--seed", type=int, metavar="N", help="For sampling. Default: 0.")
@click.option("--attention", metavar="FILE.png", help="Draw the first input's alignment.")
@options.device_option
@options.reader_options
@options.output_options("text")
def predict(
    model: str,
    given: str | None,
    texts: tuple[str, ...],
    score: bool,
    attention: str | None,
    device: str,
    style: str,
    **arguments: Any,
) -> None:
    """Classify, tag, answer, translate or continue, whichever MODEL does.

    INPUT is a file of records or of lines, or else the text itself. The default is stdin.

    \b
    Examples:
      searchlab predict ./sentiment "a long string of cliches"
      searchlab predict ./de-en test.jsonl --score --beam 4
      searchlab predict distilbert/distilgpt2 "The index was" --top-k 40
    """
    if texts and given is not None:
        raise click.UsageError("Give INPUT or --text, not both.")
    if score and attention:
        raise click.UsageError("Give --score or --attention, not both.")
    given = "-" if given is None else given
    if not score and not _is_file(given):
        texts = (given,)
    inputs = [texts if len(texts) > 1 else texts[0]] if texts else given
    predictor = searchlab.Predictor(model, device)
    if score:
        metrics = predictor.score(inputs, **arguments)
        if style == "json":
            print_json({"metrics": metrics})
        for name, value in metrics.items() if style == "text" else ():
            click.echo(f"{name}\t{value:.{2 if name in ('bleu', 'perplexity') else 4}f}")
        return
    if attention:
        results = predictor.draw_attention(inputs, attention, **arguments)
    else:
        results = predictor.predict(inputs, **arguments)
    if style == "json":
        print_json(results)
    for result in results if style == "text" else ():
        click.echo(_LINES[predictor.kind](result))


def _is_file(given: str) -> bool:
    """A misspelt name of a file must be an error, and not a text to classify."""
    # Unlike Path.exists, this is not upset by a text that is too long for a name.
    if given == "-" or (given and os.access(expand_home(given), os.F_OK)):
        return True
    if _FILE_NAME.fullmatch(given):
        raise SearchlabError(f"Cannot read {given}: there is no such file. A text follows --text.")
    return False
