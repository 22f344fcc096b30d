"""The library spells an option as Python does, and a terminal shows its flag."""

import ast
import re

import click
import pytest
from support import ROOT

from searchlab.commands.flags import with_flags
from searchlab.commands.main import cli

FLAGS = {
    flag
    for command in [*cli.commands.values(), *cli.commands["corpus"].commands.values()]
    for option in command.params
    if isinstance(option, click.Option)
    for flag in option.opts + option.secondary_opts
}


def is_text(node):
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def text_of(part):
    """A part of an f-string. A function such as `embed_command` gives a whole command."""
    if is_text(part):
        return part.value
    return "searchlab {}" if "_command(" in ast.unparse(part) else "{}"


def strings(node):
    """Those below a node, but for docstrings and the words of a whole `searchlab` command."""
    if is_text(node):
        yield node.value
    elif isinstance(node, ast.JoinedStr):
        yield "".join(map(text_of, node.values))
    elif not (isinstance(node, ast.Expr) and is_text(node.value)):
        found = [text for child in ast.iter_child_nodes(node) for text in strings(child)]
        if not (isinstance(node, ast.FunctionDef) and "searchlab" in found):
            yield from found


def library_strings():
    """The server is started only by a command, so it may name that command's flags."""
    for file in sorted((ROOT / "searchlab").rglob("*.py")):
        if file.parent.name not in ("commands", "server"):
            for text in strings(ast.parse(file.read_bytes())):
                yield str(file.relative_to(ROOT)), text


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Give `replace=True`.", "Give --replace."),
        ("Give `skip_bad=False` or `encoding=...`.", "Give --no-skip-bad or --encoding."),
        ("Try `model='e5'` and `top_k=5`.", "Try --model e5 and --top-k 5."),
        ("See `text_fields=...` and `read_as='csv'`.", "See --text-field and --as csv."),
        ("See `settings={'heads': ...}`.", "See --set heads."),
        ("See `settings={'characters': 0}`.", "See --set characters=0."),
        ("Neither k=1 nor `bm25(k1=2)`.", "Neither k=1 nor `bm25(k1=2)`."),
    ],
)
def test_a_terminal_shows_an_option_as_its_flag(message, shown):
    assert with_flags(message) == shown


def test_each_option_that_the_library_names_becomes_a_flag_that_exists():
    options = {
        option
        for _, text in library_strings()
        for option in re.findall(r"`[a-z_]+=[^`]*`", text.replace("{}", "0"))
    }
    assert options
    assert [option for option in options if with_flags(option).split()[0] not in FLAGS] == []


def test_the_library_names_a_flag_only_in_a_whole_command():
    assert [
        (file, text)
        for file, text in library_strings()
        if FLAGS & set(re.findall(r"--[\w-]+", re.sub(r"`searchlab [^`]*", "", text)))
    ] == []
