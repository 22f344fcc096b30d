"""`searchlab train`."""

from dataclasses import asdict
from typing import Any

import click

from searchlab.commands import options
from searchlab.commands.terminal import print_json
from searchlab.wording import plural, printable


@click.command()
@click.argument("kind")
@click.argument("data", nargs=-1, required=True)
@click.option("-o", "--output", metavar="DIR", required=True, help="The model's folder.")
@click.option(
    "--arch", metavar="A", help="A retriever's: bert, elmo, static. word2vec's: skipgram, cbow."
)
@click.option("--size", type=click.Choice(["tiny", "small", "base"]), help="Default: tiny.")
@click.option("--from", "start_from", metavar="M", help="Go on from this model.")
@options.budget_options
@click.option("--dev", metavar="FILE", help="Validate on this. Default: on a part of the data.")
@click.option("--queries", metavar="FILE", help="With --qrels, fine-tune a retriever on these.")
@click.option("--qrels", metavar="FILE", help="The queries' judgments.")
@click.option("--set", "settings", metavar="KEY=VALUE", multiple=True, help="A rare setting.")
@options.device_option
@click.option("--compile", is_flag=True, help="Use torch.compile, which pays on long runs.")
@click.option("--replace", is_flag=True, help="Train again into a folder that holds a model.")
@options.reader_options
@options.format_option("text")
@options.quiet_option
def train(
    kind: str, data: tuple[str, ...], settings: tuple[str, ...], style: str, **asked: Any
) -> None:
    """Train a model: a retriever, bert, elmo or word2vec.

    DATA is an index, or any sources that `index` reads. If it is killed, the same command resumes.

    \b
    Examples:
      searchlab train retriever corpora/sample/corpus.jsonl --arch elmo -o my-elmo --minutes 1
      searchlab train retriever sample --from minilm -o adapted --minutes 10
    """
    if malformed := [own for own in settings if "=" not in own]:
        raise click.UsageError(f"--set takes KEY=VALUE, not {malformed[0]!r}.")
    from searchlab.api.training import train as train_model
    from searchlab.training.team import is_follower

    pairs = dict(own.split("=", 1) for own in settings)
    report = train_model(kind, *data, settings=pairs, **asked)
    if is_follower():
        return
    if style == "json":
        print_json(asdict(report))
        return
    work = f"{plural(report.steps, 'step')} on {plural(report.tokens, 'token')}"
    click.echo(printable(f"Saved {report.path} after {work}, in {report.seconds:,.0f} s."))
    click.echo(f"The {report.measure} went from {report.before:.3f} to {report.after:.3f}.")
