"""The manual stays true: its examples run, its options exist, and its links lead somewhere."""

import json
import re
import shlex
from pathlib import Path

import click
import pytest
from support import ROOT, client_of

import searchlab
from searchlab.checkpoints.names import DEFAULT_ANSWERER
from searchlab.commands.main import cli
from searchlab.server import listener

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def clone(hub):
    hub("minilm")
    Path("corpora").symlink_to(ROOT / "corpora")


def blocks(page, language=r"\w*"):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [code for own, code in found if re.fullmatch(language, own)]


def commands(codes, program="searchlab"):
    lines = [line for code in codes for line in code.splitlines()]
    return [shlex.split(own, comments=True)[1:] for own in lines if own.startswith(f"{program} ")]


def flags(command):
    commands = [command, *getattr(command, "commands", {}).values()]
    options = [option for own in commands for option in own.params]
    return {flag for own in options if isinstance(own, click.Option) for flag in own.opts} | {
        flag for own in options for flag in own.secondary_opts
    }


def test_the_manual_has_every_command_and_option():
    manual = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("commands", "reading"))
    for name, own in cli.commands.items():
        assert f"## {name}\n" in manual
        assert [flag for flag in flags(own) if f"`{flag}" not in manual] == []


def mentions(page):
    """Each command of a page with its words: in its examples, and in backquotes in its prose."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    spans = [span.split() for span in re.findall(r"`([^`]+)`", prose)]
    named = [span[1:] for span in spans if span[0] == "searchlab" and len(span) > 1]
    return commands(blocks(page)) + named + [span for span in spans if span[0] in cli.commands]


def flags_among(words):
    return {word.strip("[].") for word in words if re.match(r"\[?--?[a-z]", word)}


@pytest.mark.parametrize("page", [*filter(mentions, PAGES)], ids=lambda page: page.name)
def test_each_command_and_option_that_a_page_names_exists(page):
    for name, *words in mentions(page):
        assert name in {*cli.commands, "--help", "--version", "COMMAND"}
        assert flags_among(words) <= flags(cli.commands.get(name, cli)) | {"--help"}, name


def test_each_option_that_stands_alone_in_the_prose_exists():
    known = {"--help"}.union(*map(flags, cli.commands.values()))
    for script in ROOT.glob("benchmarks/*.py"):
        known |= set(re.findall(r'"(--[a-z-]+)"', script.read_text()))
    alone = {
        flag for page in PAGES for flag in re.findall(r"`(--[a-z][a-z0-9-]*)", page.read_text())
    }
    assert len(alone) > 50
    assert alone - known == set()


def test_each_option_in_a_commands_table_is_that_commands():
    for section in (ROOT / "docs/commands.md").read_text().split("\n## ")[1:]:
        first_cells = "".join(re.findall(r"^\|([^|]*)", section, re.MULTILINE))
        listed = set(re.findall(r"`(--?[a-z-]+)", first_cells))
        assert listed <= flags(cli.commands[section.split()[0]])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings]
            assert anchor in slugs, path


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
def test_the_python_examples_run(clone, page, capsys):
    [example] = blocks(page, "python")
    exec(example, {})
    assert "lost-property" in capsys.readouterr().out


def test_the_readme_shows_what_its_two_commands_print(command):
    Path("corpora").symlink_to(ROOT / "corpora")
    _, printed = (command(*own).stdout for own in commands(blocks("README.md", "sh")))
    assert printed.strip() == blocks("README.md", "text")[0].strip()


def test_the_guide_runs_from_top_to_bottom(clone, hub, command, monkeypatch):
    hub(DEFAULT_ANSWERER, for_task=True)

    def judge(folder, *_):
        """The reader, on the Judge tab."""
        client = client_of(searchlab.Index(folder))
        for number, own in enumerate(client.get("/api/judging/next?count=60").json()["pending"]):
            given = {key: own[key] for key in ("query_id", "document_id")} | {"grade": number % 3}
            assert client.post("/api/judging/grades", json=given).status_code == 204

    monkeypatch.setattr(listener, "serve", judge)
    said = {own[0]: command(*own).stdout for own in commands(blocks("docs/guide.md", "sh"))}
    assert "4400" in said["ask"]
    assert json.loads(said["search"])[0]["rank"] == 1
    assert len(Path("qrels.jsonl").read_text().splitlines()) == 60
    assert len(searchlab.load_vectors("vectors")[0]) == 121


def test_the_servers_examples_run(sample):
    client, examples = client_of(sample), commands(blocks("docs/serving.md"), "curl")
    for address, *rest in examples:
        options = dict(zip(rest[::2], rest[1::2], strict=True))
        headers = [options["-H"].split(": ")] if options else []
        method = "POST" if options else "GET"
        assert client.request(
            method, address, headers=headers, content=options.get("-d")
        ).is_success
    assert examples
