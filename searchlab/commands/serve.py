"""`searchlab serve`."""

import json
from contextlib import ExitStack
from importlib.util import find_spec

import click

import searchlab
from searchlab import SearchlabError
from searchlab.commands import options, watching
from searchlab.errors import install_hint


@click.command()
@options.index_argument
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    metavar="N",
    help="Default: 8000. 0 takes a free one.",
)
@click.option(
    "--host", default="127.0.0.1", metavar="ADDRESS", help="Any but loopback needs a token."
)
@click.option(
    "--allow-host", "names", metavar="NAME", multiple=True, help="A name by which others reach it."
)
@click.option(
    "--token", envvar="SEARCHLAB_TOKEN", show_envvar=True, help="What each request must send."
)
@options.ranker_option("Offer it too, and load its models. Repeatable.")
@click.option("--model", "models", metavar="M", multiple=True, help="One more model that embeds.")
@click.option("--ask", is_flag=True, help="Answer questions, with the default model of `ask`.")
@click.option(
    "--ask-model", "answerers", metavar="M", multiple=True, help="Answer questions with this model."
)
@click.option("--judge", metavar="M", help="Show this model's verdict too, as `compare` gives it.")
@watching.watch_option
@options.foreign_options
@options.search_device_option
@options.output_options("text")
def serve(
    name: str,
    port: int,
    host: str,
    names: tuple[str, ...],
    token: str | None,
    rankers: tuple[str, ...],
    models: tuple[str, ...],
    ask: bool,
    answerers: tuple[str, ...],
    judge: str | None,
    watch: bool,
    device: str,
    style: str,
) -> None:
    """Search and judge in the browser, and answer other programs over HTTP.

    \b
    Examples:
      searchlab serve sample
      searchlab serve sample --watch
      searchlab serve sample --judge cross
      searchlab serve sample --ask --ranker 'hybrid > cross(depth=20)'
    """
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise SearchlabError(f"serve needs {install_hint('serve')}.")
    from searchlab.server import listener
    from searchlab.server.engine import Engine
    from searchlab.server.guard import Access

    access = Access(host, names, token)
    answerers = answerers or (searchlab.DEFAULT_ANSWERER,) * ask
    specs = options.specs_of(rankers)
    index = options.open_index(name, device)
    engine = Engine(index, specs, models, answerers, options.foreign_flags(), judge)
    with ExitStack() as stack:
        watcher = (
            stack.enter_context(watching.in_background(engine.index, style)) if watch else None
        )

        def ready(url: str, made_token: str | None) -> None:
            if watcher:
                watcher.start()
            _announce(url, made_token, style)
            if watcher:
                watcher.show_updates()

        listener.serve(engine, access, port, ready)


def _announce(url: str, made_token: str | None, style: str) -> None:
    if style == "json":
        click.echo(json.dumps({"url": url} | ({"token": made_token} if made_token else {})))
        return
    click.echo(f"Serving at {url}")
    if made_token:
        click.echo("Not every user of this machine may read this data; keep the address secret.")
