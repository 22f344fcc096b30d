"""The options that several commands share, declared once."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import click

import searchlab
from searchlab import SearchlabError, UsageError
from searchlab.commands.terminal import QUIET
from searchlab.files import expand_home

_FOREIGN = "searchlab.foreign"

Command = TypeVar("Command", bound=Callable[..., Any])


def _set_quiet(context: click.Context, _: click.Parameter, quiet: bool) -> None:
    context.meta[QUIET] = quiet or context.meta.get(QUIET, False)


quiet_option = click.option(
    "--quiet", is_flag=True, expose_value=False, callback=_set_quiet, help="Show no progress."
)
index_argument = click.argument("name", metavar="INDEX")
encoding_option = click.option(
    "--encoding", metavar="NAME", help="The files' encoding, if it is detected wrongly."
)
threads_option = click.option(
    "--threads", type=click.IntRange(1, 1024), metavar="N", help="Default: one for each core."
)
rerank_option = click.option(
    "--rerank", metavar="SPEC", help="Reorder the ranker's best 100: the same as 'RANKER > SPEC'."
)
device_option = click.option(
    "--device", default="auto", metavar="NAME", help="auto, cpu, cuda or cuda:N."
)
search_device_option = click.option(
    "--device",
    default="auto",
    metavar="NAME",
    help="auto, cpu, cuda or cuda:N. With auto, queries and candidates are embedded on the CPU.",
)
where_option = click.option(
    "--where",
    metavar="EXPR",
    help="A filter on metadata, such as \"year >= 2020 and lang = 'en'\".",
)
query_field_option = click.option(
    "--query-field",
    "query_fields",
    metavar="NAME",
    multiple=True,
    help="The field of QUERIES that is the query. Repeat it to join several.",
)


def _or_none(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> Any:
    return values or None


def _repeatable(flag: str, name: str, metavar: str, text: str) -> Callable[[Command], Command]:
    """Its value is None when it is not given, so that a source keeps its earlier setting."""
    return click.option(flag, name, metavar=metavar, multiple=True, help=text, callback=_or_none)


def _together(*declared: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """One decorator for several options, which `--help` lists in this order."""

    def declare(function: Command) -> Command:
        for option in reversed(declared):
            function = option(function)
        return function

    return declare


# One for each of the library's options for reading, but for `images`, which only `index` takes.
reader_options = _together(
    _repeatable("--include", "include", "GLOB", "In a folder or site, read only such files."),
    _repeatable("--exclude", "exclude", "GLOB", "In a folder or site, leave such files out."),
    click.option(
        "--records/--no-records", default=None, help="In a folder, read tables by the record."
    ),
    click.option("--as", "read_as", metavar="FORMAT", help="The format, if it is not found."),
    encoding_option,
    click.option("--id-field", metavar="NAME", help="The field that is the id."),
    click.option("--title-field", metavar="NAME", help="The field that is the title."),
    _repeatable("--text-field", "text_fields", "NAME", "A field to search. Repeatable."),
    click.option("--id-prefix", metavar="TEXT", help="Put this before each id."),
    click.option("--table", metavar="NAME", help="The SQLite table, sheet or JSON list."),
    click.option("--dates", type=click.Choice(["dmy", "mdy"]), help="How to read 03/04/2020."),
    click.option("--decimal", type=click.Choice(["point", "comma"]), help="How to read 1,234."),
    click.option(
        "--skip-bad/--no-skip-bad", default=None, help="Skip and name bad records, and go on."
    ),
)


def _keep_foreign(context: click.Context, option: click.Parameter, value: object) -> None:
    context.meta.setdefault(_FOREIGN, {})[option.name] = value


_foreign_option = partial(click.option, metavar="NAME", expose_value=False, callback=_keep_foreign)
# `open_index` takes their values.
foreign_options = _together(
    _foreign_option(
        "--text-field",
        "text_fields",
        multiple=True,
        help="In a cluster's index that searchlab did not make: a field to search. Repeatable.",
    ),
    _foreign_option("--title-field", help="There, the field that is the title."),
    _foreign_option("--id-field", help="There, the field that is the id. Default: _id."),
    _foreign_option(
        "--query-template", metavar="FILE", help="There, your search, with {{query}} for its words."
    ),
)
example_options = _together(
    _repeatable(
        "--source-field", "source_fields", "NAME", "The model's input. Repeat it for a pair."
    ),
    click.option("--target-field", metavar="NAME", help="The label, tags, answer or translation."),
)
_PRECISIONS = click.Choice(["auto", "fp32", "bf16", "fp16", "int16"])
machine_options = _together(
    device_option,
    click.option(
        "--precision", type=_PRECISIONS, default="auto", help="Default: the fastest on this device."
    ),
    threads_option,
    click.option("--ray", metavar="ADDRESS", help="Run the model on this Ray cluster."),
)
budget_options = _together(
    click.option("--minutes", type=float, metavar="N", help="Default: 5."),
    click.option("--steps", type=int, metavar="N", help="Train for so many steps."),
    click.option("--seed", type=int, default=0, metavar="N", help="Default: 0."),
)


def output_options(*formats: str) -> Callable[[Command], Command]:
    """--format, whose default is the first of these, and --quiet. Every command has both."""
    formats = *formats, "json"
    choice = click.Choice(formats)
    style = click.option("--format", "style", type=choice, default=formats[0], show_default=True)
    return _together(style, quiet_option)


def k_option(default: int) -> Callable[[Command], Command]:
    kind = click.IntRange(min=1)
    return click.option("-k", type=kind, default=default, show_default=True, help="How many hits.")


def ranker_option(help_text: str) -> Callable[[Command], Command]:
    kinds = "tfidf, bm25, match, dense, rerank or hybrid; A + B, rrf(A, B); A > B, where B may "
    kinds += "also be cross, maxsim or likelihood:M."
    return click.option(
        "--ranker", "rankers", metavar="SPEC", multiple=True, help=f"{kinds} {help_text}"
    )


def foreign_arguments() -> dict[str, Any]:
    """The values of `foreign_options`, as `Index` takes them."""
    arguments: dict[str, Any] = click.get_current_context().meta.get(_FOREIGN, {})
    return arguments


def foreign_flags() -> list[str]:
    """The same as a command line, which means the same from any folder."""
    given = foreign_arguments()
    template = given["query_template"] and str(expand_home(given["query_template"]).absolute())
    pairs = [("--text-field", name) for name in given["text_fields"]]
    pairs += ("--title-field", given["title_field"]), ("--id-field", given["id_field"])
    return [word for pair in [*pairs, ("--query-template", template)] if pair[1] for word in pair]


def open_index(name: str, device: str = "auto") -> "searchlab.Index":
    return searchlab.Index.open(name, device=device, **foreign_arguments())


def specs_of(
    rankers: tuple[str, ...],
    rerank: str | None = None,
    index: "searchlab.Index | None" = None,
    with_runs: bool = False,
) -> list[str]:
    """The rankers that were asked for, checked before any work. `rerank` needs the index."""
    specs = list(rankers)
    if index and rerank is not None:
        specs = searchlab.reranked(rankers, rerank, index.word_ranker())
    for spec in specs:
        (searchlab.run_files if with_runs else searchlab.requirements)(spec)
    return specs


def run_files(specs: Sequence[str]) -> list[str]:
    return [file for spec in specs for file in searchlab.run_files(spec)]


def check_output(
    output: str, what: str, index: "searchlab.Index", inputs: Sequence[str | None]
) -> None:
    """Refuse, before the work starts, an output that would overwrite an input or the index."""
    target, template = expand_home(output).resolve(), foreign_arguments().get("query_template")
    if not target.parent.is_dir():
        raise SearchlabError(f"Cannot write {output}: its folder does not exist.")
    if target in (expand_home(path).resolve() for path in [*inputs, template] if path):
        raise UsageError(f"Writing {what} to {output} would destroy the queries or another input.")
    if target.exists() and target.parent == index.path.resolve():
        raise UsageError(f"Writing {what} to {output} would destroy a file of the index.")
