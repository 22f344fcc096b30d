"""The manual stays true: its examples run, what it names exists, and its figures agree."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest
from support import ROOT, client_of

import searchlab
from searchlab.commands.main import cli
from searchlab.server import listener

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
DECIMAL = re.compile(r"\d*\.\d+")
GUIDE = ROOT / "docs/guide.md"
# Python's manual takes half a minute to index, so these pages stand in for it.
MANUAL = {
    "library/datetime.html": ("strftime-and-strptime-behavior", "Parse a string into a date."),
    "library/random.html": ("random.choice", "Pick a random element of a sequence."),
    "library/subprocess.html": ("subprocess.run", "Run a command, and wait for it."),
    "reference/datamodel.html": ("object.__init_subclass__", "Called for each new subclass."),
    "faq/design.html": ("why-can-t-i-use-an-assignment-in-an-expression", "Use the walrus."),
}
PLACE = re.compile(r"(\S+#\S+), score")


@pytest.fixture
def corpora():
    shutil.copytree(ROOT / "corpora/sample", "corpora/sample")
    for name, (anchor, text) in MANUAL.items():
        page = Path("corpora/manual", name)
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(f'<title>{page.stem}</title><h2 id="{anchor}">{anchor}</h2><p>{text}')


@pytest.fixture
def clone(corpora, hub, earned_weights):
    hub("minilm")


def blocks(page, language=r"\w*"):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [code for tag, code in found if re.fullmatch(language, tag)]


def commands(codes, program="searchlab"):
    lines = [line.removeprefix("$ ") for code in codes for line in code.splitlines()]
    return [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith(f"{program} ")
    ]


def flags(command):
    commands = [command, *getattr(command, "commands", {}).values()]
    parameters = [parameter for member in commands for parameter in member.params]
    options = [option for option in parameters if isinstance(option, click.Option)]
    return {flag for option in options for flag in option.opts + option.secondary_opts}


def test_the_manual_has_every_command_and_option():
    manual = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("commands", "reading"))
    for name, command in cli.commands.items():
        assert f"## {name}\n" in manual
        assert [flag for flag in flags(command) if f"`{flag}" not in manual] == []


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
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, path


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
def test_the_python_examples_run(clone, page, capsys):
    [example] = blocks(page, "python")
    exec(example, {})
    assert "lost-property" in capsys.readouterr().out


def session(block):
    """Each command of a `console` block, and the output that is shown for it."""
    for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        typed, _, shown = step.partition("\n")
        yield shlex.split(typed)[1:], shown.strip()


def check_session(command, block):
    """A model's scores differ a little with the precision that the CPU offers."""
    for arguments, shown in session(block):
        printed = command(*arguments).stdout.strip()
        if arguments[1] == "python":  # The stand-in has the manual's places, but not its text.
            assert printed
            assert PLACE.findall(printed) == PLACE.findall(shown)
            continue
        if shown.startswith("...\n"):
            shown, printed = shown.splitlines()[-1], printed.splitlines()[-1]
        assert DECIMAL.split(printed) == DECIMAL.split(shown)
        scores = [[*map(float, DECIMAL.findall(text))] for text in (printed, shown)]
        assert scores[0] == pytest.approx(scores[1], abs=0.02)


def test_the_readme_starts_with_two_commands_that_need_no_model(corpora, command):
    first = blocks("README.md", "console")[0]
    assert [arguments[0] for arguments, _ in session(first)] == ["index", "search"]
    assert PLACE.search(first)
    check_session(command, first)


def test_every_session_shows_what_its_commands_print(clone, command):
    sessions = [block for page in PAGES if page != GUIDE for block in blocks(page, "console")]
    assert {"search", "compare"} < {arguments[0] for arguments in commands(sessions)}
    for block in sessions:
        check_session(command, block)


def figure(place, row, column):
    """The first number of a cell, in the table under `page#heading`. `row` is how a row starts."""
    page, heading = place.split("#")
    section = (ROOT / f"docs/{page}.md").read_text().split(f"## {heading}\n")[1]
    header, *rows = (line for line in section.splitlines() if line.startswith("| "))
    cells = next(line for line in rows if line.startswith(f"| {row} |")).split("|")
    cell = dict(zip(map(str.strip, header.split("|")), cells, strict=True))[column]
    return re.search(r"\d*\.?\d+", cell)[0]


def test_the_readmes_figures_are_those_of_the_docs():
    def mean(heading, row):
        return figure(f"benchmarks#{heading}", row, "mean")

    def bm25(call):
        rows = (f"{queries} | {call} | 10" for queries in ("short", "questions"))
        ratios = (figure("benchmarks#Searching", row, "Against the fastest") for row in rows)
        return " to ".join(sorted(ratios, key=float))

    def snippets(queries):
        return figure("benchmarks#With snippets", "Against tantivy", queries)

    def indexing(copies):
        return figure("benchmarks#Indexing", f"{copies} | searchlab", "Our speed")

    def embedding(row):
        return figure("benchmarks#Embedding", row, "Against it as installed")

    def manual(row):
        return figure("benchmarks#Real manuals", f"{row} | `tfidf`", "Page in the top 3")

    def questions(ranker):
        return figure("benchmarks#How-do-I questions", ranker, "Page in the top 3")

    def first(row):
        return figure("benchmarks#A first `rerank`", row, "Seconds")

    def suite(row, column="Score"):
        return figure("suite#Scores", f"`{row}`", column)

    minutes = max(
        int(suite(row, "Minutes")) for row in ("sst2-minilm", "multi30k-luong", "ptb-gpt")
    )
    claims = [
        *(f"{spec} {mean('Ranking', spec)}" for spec in ("`tfidf`", "`rerank`", "`hybrid`")),
        *(
            f"{mean('Our own models', f'{model}, 5 minutes')} with {model}"
            for model in ("BERT", "ELMo")
        ),
        f"{manual('Python 3.11')} in Python's manual and {manual('PostgreSQL 15')} in PostgreSQL's",
        f"`tfidf` has {questions('`tfidf`')} and `rerank` {questions('`rerank`')}",
        f"{first('`rerank`, with an empty vector cache')} seconds, against {first('`tfidf`')}",
        f"For one query a call, {bm25('one')} times the speed",
        f"in batches, {bm25('all')} times",
        f"{snippets('Short queries')} to {snippets('Questions')} times tantivy's",
        f"{indexing(1)} times the speed of tantivy, and {indexing(10)} times on a corpus ten",
        f"{embedding('`embed`, which chooses int16')} times the speed of sentence-transformers",
        f"{embedding('`embed --fast`, in int8')} times with `--fast`",
        f"{figure('serving#Under load', '8 | 36', 'Searches a second')} `rerank` searches",
        f"recall of {figure('pictures#How well it finds them', 'The photos', 'In the top 10')}",
        f"accuracy {suite('sst2-minilm')}",
        f"BLEU {suite('multi30k-luong')}",
        f"perplexity {suite('ptb-gpt')}), each trained within {minutes} minutes",
    ]
    table = (ROOT / "README.md").read_text().split("## Figures")[1].split("\n## ")[0]
    assert [claim for claim in claims if claim not in table] == []
    assert sorted(DECIMAL.findall(table)) == sorted(DECIMAL.findall(" ".join(claims)))


def test_each_source_path_that_a_page_names_exists():
    text = "".join(page.read_text() for page in PAGES)
    files = re.findall(r"`(?:python )?([\w/]+\.(?:pyi?|js))[` ]", text)
    folders = re.findall(r"`((?:searchlab|tests|benchmarks)/[\w/]*)`", text)
    folders += re.findall(r"`([\w/]+/)`", (ROOT / "docs/architecture.md").read_text())
    named = {*files, *folders}
    assert len(named) > 30
    roots = ROOT, ROOT / "searchlab"
    assert {path for path in named if not any((root / path).exists() for root in roots)} == set()


def test_each_install_command_installs_the_clone_with_extras_that_exist():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    text = "".join(page.read_text() for page in PAGES)
    installs = re.findall(r"pip install [^'\n]*'(.*?)\[(.*?)\]'", text)
    assert {package for package, _ in installs} == {"."}
    assert {extra for _, names in installs for extra in names.split(",")} <= {*extras}


def test_the_api_page_has_every_public_name():
    named = set(re.findall(r"`(?:Index\.)?(\w+)", (ROOT / "docs/api.md").read_text()))
    methods = {name for name in vars(searchlab.Index) if not name.startswith("_")}
    assert {*searchlab.__all__, *methods} - named == set()


def test_every_command_takes_format_json():
    for group in cli.commands.values():
        for command in getattr(group, "commands", {"": group}).values():
            [option] = (option for option in command.params if "--format" in option.opts)
            assert "json" in option.type.choices


def test_the_guide_runs_from_top_to_bottom(clone, hub, command, monkeypatch):
    hub(searchlab.DEFAULT_ANSWERER, for_task=True)

    def judge(engine, *_):
        """The reader, on the Judge tab."""
        engine.index.judging.add_queries(["parse a date", "run a command"])
        client = client_of(engine.index)
        for number, pair in enumerate(client.get("/api/judging/next?count=10").json()["pending"]):
            given = {key: pair[key] for key in ("query_id", "document_id")} | {"grade": number % 3}
            assert client.post("/api/judging/grades", json=given).status_code == 204

    def press_ctrl_c(changes, style):
        assert changes.unchanged
        raise KeyboardInterrupt

    monkeypatch.setattr(listener, "serve", judge)
    monkeypatch.setattr("searchlab.commands.watching._show", press_ctrl_c)
    said = {}
    for block in blocks(GUIDE):
        if block.startswith("$ "):
            check_session(command, block)
        else:
            said |= {words[0]: command(*words).stdout for words in commands([block])}
    assert "4400" in said["ask"]
    assert json.loads(said["search"])[0]["url"].endswith("subprocess.html#subprocess.run")
    assert len(Path("qrels.jsonl").read_text().splitlines()) == 10
    assert len(searchlab.load_vectors("vectors")[0]) == 121


def test_the_recipes_work_as_they_are_written(corpora):
    """Follow architecture.md in a copy of the package."""
    page = "docs/architecture.md"
    shutil.copytree(ROOT / "searchlab", "searchlab")
    shutil.copy(ROOT / "cli.py", ".")
    for code in blocks(page, "python"):
        Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
    for diff in blocks(page, "diff"):
        header, _, hunks = diff.partition("\n")
        file = Path(header.removeprefix("--- "))
        for hunk in hunks.split("@@\n"):
            context, added = (line[1:] for line in hunk.splitlines(keepends=True))
            before, after = file.read_text().split(context)
            file.write_text(before + context + added + after)

    python = shlex.quote(sys.executable)
    prelude = f'python() {{ {python} "$@"; }}; searchlab() {{ python cli.py "$@"; }}\n'
    environment = os.environ | {"PYTHONPATH": str(Path.cwd())}
    ranker, reader, architecture = (
        subprocess.check_output(["sh", "-ec", prelude + script], env=environment, text=True)
        for script in blocks(page, "sh")
    )
    assert "length(words=80)" in ranker
    assert "Hello there" in reader
    assert "film.srt:3" in reader
    assert "-->" not in reader
    assert "Embedded 121 documents" in architecture
    cosines = re.findall(r", score (\S+)", architecture)  # Random weights decide which hits.
    assert len(cosines) == 10
    assert 1 >= float(cosines[0]) > float(cosines[-1])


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
