"""How often a search of a real manual finds the right page, and the right section.

ROOT is where Debian's packages are unpacked. A missing one is fetched with `apt-get download`.
Each manual has an index of its own, with default settings and without the manual's index pages.

The queries are 300 random entries of the manual's own index. An entry is found if one of its pages
is in the top 3. Of the entries that name an anchor, "Section" counts those where that hit's `url`
has the entry's anchor, or the entry's anchor lies in the hit's section. "Or within it" also counts
a hit in a subsection of the entry's. Sections are read from the page itself: one starts at each
heading or <dt> that an anchor leads to.

There are also 40 model-labelled questions, each put to its own manual. A page's .txt or .rst twin
counts as the page, once. Each ranker is tested against the first, as `compare` does it.
"""

import argparse
import logging
import random
import re
import subprocess
import sys
import tomllib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from manual_entries import (
    Anchors,
    Entry,
    docbook_entries,
    keyword_entries,
    sphinx_entries,
    target_of,
)
from timing import print_header, print_row

import searchlab
from searchlab.evaluation.metrics import Metrics
from searchlab.evaluation.significance import differences

ENTRIES = 300
SEED = 0
TOP = 3
INDEX_PAGES = ["genindex*", "py-modindex.html", "bookindex.html", "gimp-help-index.html"]
INDEX_PAGES += ["keyword_index.html", "doc_*_crossref.html"]  # SQLite's


class Manual(NamedTuple):
    package: str
    folder: str  # under usr/share
    index_file: str = ""
    read_entries: Callable[[Path], list[Entry]] = sphinx_entries


TEST = [
    Manual("python3.11-doc", "doc/python3.11/html", "objects.inv"),
    Manual("postgresql-doc-15", "doc/postgresql-doc-15/html", "bookindex.html", docbook_entries),
    Manual("git-doc", "doc/git-doc"),
]
DEVELOPMENT = [
    Manual("python-django-doc", "doc/python-django-doc/html", "objects.inv"),
    Manual("cmake-doc", "doc/cmake-data/html", "objects.inv"),
    Manual("sqlite3-doc", "doc/sqlite3", "keyword_index.html", keyword_entries),
    Manual("gimp-help-en", "gimp/2.0/help/en", "gimp-help-index.html", docbook_entries),
]


class Outcome(NamedTuple):
    has_page: bool
    has_section: bool
    is_within_section: bool


def unpacked(manual: Manual, root: Path) -> Path:
    folder = root / "usr/share" / manual.folder
    if not folder.exists():
        root.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory() as downloads:
            fetch = ["apt-get", "download", manual.package]
            subprocess.run(fetch, cwd=downloads, stdout=sys.stderr, check=True)
            subprocess.run(["dpkg", "-x", *Path(downloads).glob("*.deb"), root], check=True)
    return folder


def sampled_entries(
    manual: Manual, folder: Path, count: int = ENTRIES, labels: bool = True
) -> list[Entry]:
    """A smaller count gives the first of the same entries."""
    entries = manual.read_entries(folder / manual.index_file)
    random.Random(SEED).shuffle(entries)
    return [entry for entry in entries if labels or not entry.is_label][:count]


@cache
def indexed(manual: Manual, root: Path, indexes: Path) -> searchlab.Index:
    index = searchlab.Index(indexes / manual.package)
    index.update(unpacked(manual, root), exclude=INDEX_PAGES, prune=True)
    return index


@cache
def sections_in(page: Path) -> dict[str, tuple[int, ...]]:
    return Anchors(page).sections


def file_of(hit: searchlab.Hit) -> str:
    """Its path in the manual. An id starts with the folder's name."""
    return hit.id.partition("/")[2]


def outcome_of(entry: Entry, hits: list[searchlab.Hit], folder: Path) -> Outcome:
    found = [
        (hit, target) for hit in hits for target in entry.targets if file_of(hit) == target.page
    ]
    has_section = is_within = False
    for hit, target in found:
        sections = sections_in(folder / target.page)
        anchor = target_of(hit.as_json().get("url", "")).anchor
        if anchor in sections and target.anchor in sections:
            shown, wanted = sections[anchor], sections[target.anchor]
            has_section |= shown == wanted
            is_within |= shown[: len(wanted) or None] == wanted
    return Outcome(bool(found), has_section, is_within)


def report_entries(
    manuals: list[Manual], root: Path, indexes: Path, rankers: list[str], count: int, labels: bool
) -> None:
    columns = f"Page in the top {TOP}", "Entries with an anchor", "Section", "Or within it"
    print_header("Manual", "Ranker", "Entries", *columns)
    for manual in (manual for manual in manuals if manual.index_file):
        index, folder = indexed(manual, root, indexes), unpacked(manual, root)
        entries = sampled_entries(manual, folder, count, labels)
        for ranker in rankers:
            outcomes = [
                outcome_of(entry, index.search(entry.query, TOP, ranker), folder)
                for entry in entries
            ]
            anchored = [
                outcome
                for entry, outcome in zip(entries, outcomes, strict=True)
                if any(target.anchor for target in entry.targets)
            ]
            print_row(
                manual.package,
                f"`{ranker}`",
                len(entries),
                share([outcome.has_page for outcome in outcomes]),
                len(anchored),
                share([outcome.has_section for outcome in anchored]),
                share([outcome.is_within_section for outcome in anchored]),
            )


def page_of(file: str) -> str:
    """The name that a page shares with the text that it was made from."""
    return re.sub(r"^_sources/|\.html$|(\.rst)?\.txt$|\.rst$", "", file)


def pages_found(index: searchlab.Index, question: str, ranker: str) -> list[str]:
    """A twin that comes second takes up its place, and earns nothing."""
    pages = [page_of(file_of(hit)) for hit in index.search(question, 10, ranker)]
    return [f"twin {at}" if page in pages[:at] else page for at, page in enumerate(pages)]


def report_questions(
    manuals: list[Manual], root: Path, indexes: Path, rankers: list[str], split: str
) -> None:
    file = Path(__file__).with_name(f"manual_questions_{split}.toml")
    written = tomllib.loads(file.read_text("utf-8"))
    judgments, runs = {}, [{} for _ in rankers]
    for manual in manuals:
        for question, pages in written.get(manual.package, {}).items():
            judgments[key := f"{manual.package}: {question}"] = dict.fromkeys(pages, 1)
            for ranker, run in zip(rankers, runs, strict=True):
                run[key] = pages_found(indexed(manual, root, indexes), question, ranker)
    if not judgments:
        return
    print_header(f"{len(judgments)} questions", "Ranker", "Mean", "Gain", "p", "Won, tied, lost")
    for name, metric in ((f"Page in the top {TOP}", f"Success@{TOP}"), ("nDCG@10", "nDCG@10")):
        first, *others = (Metrics([metric]).scores(run, judgments) for run in runs)
        print_row(name, f"`{rankers[0]}`", f"{first.mean():.3f}", "", "", "")
        for ranker, scores, gain in zip(
            rankers[1:], others, differences(first, others), strict=True
        ):
            test = (
                f"{gain.mean:+.3f}",
                f"{gain.p_holm:.2g}",
                f"{gain.won}, {gain.tied}, {gain.lost}",
            )
            print_row(name, f"`{ranker}`", f"{scores.mean():.3f}", *test)


def share(successes: list[bool]) -> str:
    return f"{fmean(successes):.3f}" if successes else ""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("root", metavar="ROOT", type=Path)
    parser.add_argument("--ranker", action="append", help="repeat it; default: tfidf")
    parser.add_argument("--dev", action="store_true", help="the manuals that are for tuning")
    parser.add_argument("--manual", default="", help="only packages with this in their name")
    parser.add_argument("--entries", type=int, default=ENTRIES, help="how many; 0 for none")
    parser.add_argument("--api-names", action="store_true", help="leave out Sphinx's labels")
    parser.add_argument("--no-questions", action="store_true", help="only the entries")
    parser.add_argument("--indexes", type=Path, help="keep the indexes here, for the next run")
    arguments = parser.parse_args()
    logging.getLogger("searchlab").setLevel(logging.ERROR)  # It would list the skipped pictures.
    manuals = DEVELOPMENT if arguments.dev else TEST
    manuals = [manual for manual in manuals if arguments.manual in manual.package]
    rankers = arguments.ranker or ["tfidf"]
    with TemporaryDirectory() as temporary:
        indexes = arguments.indexes or Path(temporary)
        if arguments.entries:
            report_entries(
                manuals,
                arguments.root,
                indexes,
                rankers,
                arguments.entries,
                not arguments.api_names,
            )
        if not arguments.no_questions:
            split = "dev" if arguments.dev else "test"
            report_questions(manuals, arguments.root, indexes, rankers, split)


if __name__ == "__main__":
    try:
        main()
    except searchlab.SearchlabError as error:
        sys.exit(str(error))
