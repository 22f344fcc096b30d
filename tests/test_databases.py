"""A SQLite database is opened only through SQLite, so its owner keeps its locks."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest
from support import build, ids, python, saved

from searchlab import Index, SearchlabError

# Another process's view: the files of which somebody holds any part locked.
LOCKED = """
import fcntl, sys
for name in sys.argv[1:]:
    try:
        fcntl.lockf(open(name, "r+b"), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        print(name)
"""


def locked(pattern):
    return python(LOCKED, *sorted(Path().glob(pattern))).stdout.split()


def database(path, journal="wal"):
    Path(path).parent.mkdir(exist_ok=True)
    connection = sqlite3.connect(path, isolation_level=None)
    connection.execute(f"PRAGMA journal_mode = {journal}")
    connection.executescript("CREATE TABLE notes (id, text); INSERT INTO notes VALUES (1, 'owl')")
    return connection


@pytest.mark.parametrize("journal", ["wal", "delete"])
@pytest.mark.parametrize(
    "job",
    [
        lambda index: [index.update("app/app.db"), index.update()],
        lambda index: [index.update("app", records=True), index.update()],
        lambda index: index.update("app"),
        lambda index: index.update("app/app.db", read_as="text"),
        lambda index: index.update("app/app.db-shm"),
        lambda index: index.preview("app", "app/app.db"),
        lambda index: index.run("app/app.db"),
        lambda index: index.update([], stopwords="app/app.db"),
    ],
)
def test_the_program_that_has_a_database_open_keeps_its_locks(job, journal):
    with closing(database("app/app.db", journal)) as owner:
        Path("app/link").symlink_to("app.db")
        owner.execute("BEGIN IMMEDIATE")
        owner.execute("INSERT INTO notes VALUES (2, 'bat')")
        held = locked("app/app.db*")
        assert len(held) == (2 if journal == "wal" else 1)
        with suppress(SearchlabError):
            job(build({}))
        assert locked("app/app.db*") == held


def test_a_database_in_its_first_transaction_keeps_its_lock():
    saved("owl", "app/notes.txt")
    with closing(sqlite3.connect("app/new.db", isolation_level=None)) as owner:
        owner.execute("BEGIN IMMEDIATE")
        Index("i").update("app")
        assert locked("app/new.db") == ["app/new.db"]


def test_no_job_cancels_the_locks_on_the_catalogue():
    index = Index("docs/index")
    index.update(saved("owl", "docs/a.txt").parent)
    with closing(sqlite3.connect(index.path / "catalog.db")) as other:
        other.execute("SELECT * FROM documents").fetchall()
        held = locked("docs/index/catalog.db*")
        assert len(held) == 2
        index.update(saved("bat", "docs/b.txt").parent)
        index.delete("docs/a.txt")
        index.compact()
        index.check(repair=True)
        index.info()
        Index("copy").update(index.path / "catalog.db", table="documents", text_fields=["id"])
        assert locked("docs/index/catalog.db*") == held


def test_a_commit_in_the_log_is_a_change_and_a_folder_gets_no_litter():
    with closing(database("app/app.db")) as owner:
        index = Index("i")
        index.update("app/app.db")
        owner.execute("UPDATE notes SET text = 'bat'")
        assert index.update().updated == 1
    assert ids(index.search("bat")) == ["1"]
    Index("folder").update("app")
    assert [path.name for path in Path("app").iterdir()] == ["app.db"]


def test_a_text_of_a_page_s_size_is_no_database():
    saved("owl " * 1024, "docs/travel")
    saved("owl " * 1024, "docs/travel-journal")
    assert Index("i").update("docs").added == 2
