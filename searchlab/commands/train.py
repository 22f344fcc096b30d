"""`searchlab train`."""

import ctypes
import os
import platform
from typing import Any

import click

import searchlab
from searchlab.commands import options
from searchlab.commands.terminal import print_result
from searchlab.messages import plural

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # from malloc.h


@click.command()
@click.argument("kind")
@click.argument("data", nargs=-1, required=True)
@click.option("-o", "--output", metavar="DIR", required=True, help="The model's folder.")
@click.option("--arch", metavar="A", help="One of those beside KIND, above.")
@click.option(
    "--size",
    type=click.Choice(["tiny", "small", "base"]),
    help="Default: tiny; a classifier's table, base.",
)
@click.option("--from", "start_from", metavar="M", help="Go on from this model.")
@options.budget_options
@click.option("--dev", metavar="FILE", help="Validate on this. Default: on a part of the data.")
@options.example_options
@click.option("--queries", metavar="FILE", help="With --qrels, fine-tune a retriever on these.")
@click.option("--qrels", metavar="FILE", help="The queries' judgments.")
@click.option("--set", "settings", metavar="KEY=VALUE", multiple=True, help="A rare setting.")
@options.device_option
@click.option("--compile", is_flag=True, help="Use torch.compile, which pays on long runs.")
@click.option("--replace", is_flag=True, help="Train again into a folder that holds a model.")
@options.reader_options
@options.output_options("text")
def train(
    kind: str, data: tuple[str, ...], settings: tuple[str, ...], style: str, **arguments: Any
) -> None:
    """Train a model. If it is killed, the same command resumes.

    \b
    KIND         --arch                      DATA
    retriever    bert, modernbert, elmo,     an index, or sources that `index` reads
                 static
    bert         bert, modernbert            the same
    elmo, gpt                                the same
    word2vec     skipgram, cbow              the same
    autoencoder  transformer, rnn, cnn       the same
    classifier   lstm, gru, rnn, cnn, bert   records with a text or a pair, and a label
    ulmfit                                   the same, and text with no labels
    tagger       lstm, gru, rnn, bert        records with tokens and tags
    qa                                       questions, contexts and answers
    translator   transformer, rnn, cnn       records with a source and a target

    \b
    Examples:
      searchlab train retriever corpora/sample/corpus.jsonl --arch elmo -o my-elmo --minutes 1
      searchlab train retriever sample --from minilm -o adapted --minutes 10
      searchlab train classifier reviews.csv --from minilm -o sentiment
    """
    if malformed := [pair for pair in settings if "=" not in pair]:
        raise click.UsageError(f"--set takes KEY=VALUE, not {malformed[0]!r}.")
    _keep_freed_memory()
    pairs = dict(pair.split("=", 1) for pair in settings)
    report = searchlab.train(kind, *data, settings=pairs, **arguments)
    if os.environ.get("RANK", "0") != "0":  # Under torchrun, only the first process prints.
        return
    work = f"{plural(report.steps, 'step')} on {plural(report.tokens, 'token')}"
    saved = f"Saved {report.path} after {work}, in {report.seconds:,.0f} s."
    progress = f"The {report.measure} went from {report.before:.3f} to {report.after:.3f}."
    print_result(style, report, saved, progress)


def _keep_freed_memory() -> None:
    """glibc hands a step's tensors back to the system, and the next step faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, (1 << 31) - 1)
