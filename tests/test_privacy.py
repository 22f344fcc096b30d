"""An index takes in no secret, is no more readable than its files, and serves no outdated text."""

import os
import stat
import subprocess
from pathlib import Path

import docx
import openpyxl
import pytest
from support import CLI, ids, saved, write_jsonl

from searchlab import Index, SearchlabError


@pytest.fixture(autouse=True)
def _a_new_user(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL":
        monkeypatch.delenv(name, raising=False)
    umask = os.umask(0o022)
    yield
    os.umask(umask)


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def indexed(folder):
    index = Index(f"./index-of-{Path(folder).name}")
    index.update(folder)
    return sorted(ids(index.search("owl", 100)))


def owls(*names):
    for name in names:
        saved("owl", name)


@pytest.mark.parametrize("is_repository", [True, False])
@pytest.mark.parametrize("ignore_file", [".config/git/ignore", "my-ignore"])
def test_the_users_global_ignore_file_holds(is_repository, ignore_file):
    owls("app/a.txt", "app/key.pem", "app/src/b.txt", "app/src/key.pem", "app/src/public.pem")
    saved("!public.pem", "app/src/.gitignore")
    saved("*.pem", f"home/{ignore_file}")
    if ignore_file == "my-ignore":
        saved("[include]\npath = more", "home/.gitconfig")
        saved("[core]\nexcludesFile = ~/my-ignore", "home/more")
    if is_repository:
        git("init", "app")
    assert indexed("app") == ["app/a.txt", "app/src/b.txt", "app/src/public.pem"]
    assert indexed("app/src") == ["src/b.txt", "src/public.pem"]


def test_a_tracked_file_is_never_ignored():
    owls("app/kept.log", "app/run.log", "app/build/notes.txt", "app/build/out.txt")
    saved("*.log\nbuild/", "app/.gitignore")
    git("init", "app")
    git("-C", "app", "add", "--force", "kept.log", "build/notes.txt")
    assert indexed("app") == ["app/build/notes.txt", "app/kept.log"]
    assert indexed("app/build") == ["build/notes.txt", "build/out.txt"]  # It was asked for.


def test_the_user_hears_when_git_cannot_tell_what_is_tracked(monkeypatch, caplog):
    owls("app/a.txt", "app/kept.log")
    saved("*.log", "app/.gitignore")
    assert (indexed("app"), caplog.text) == (["app/a.txt"], "")  # It is no repository yet.
    git("init", "app")
    git("-C", "app", "add", "--force", ".")
    monkeypatch.setenv("PATH", "")
    assert indexed("app") == ["app/a.txt"]
    assert "git cannot list the tracked files" in caplog.text


def test_a_worktree_and_a_repository_below_the_folder_have_their_rules():
    owls("all/app/a.txt")
    git("init", "all/app")
    git("-C", "all/app", "add", ".")
    git("-C", "all/app", "commit", "-m", "First")
    git("-C", "all/app", "worktree", "add", "../branch")
    saved("*.txt", "all/app/.git/info/exclude")
    owls("all/app/secret.txt", "all/branch/secret.txt", "all/c.txt")
    assert indexed("all") == ["all/app/a.txt", "all/branch/a.txt", "all/c.txt"]


def test_a_repositorys_settings_run_no_program():
    owls("app/run.log")
    saved("*.log", "app/.gitignore")
    git("init", "app")
    git("-C", "app", "add", "--force", ".")
    git("-C", "app", "config", "core.fsmonitor", f"touch {Path('ran').absolute()}")
    assert indexed("app") == ["app/run.log"]
    assert not Path("ran").exists()


def test_a_link_leads_only_to_what_would_be_read_anyway(caplog):
    owls("docs/a.txt", "docs/.env", "docs/build/key", "outside.txt")
    saved("build/", "docs/.gitignore")
    targets = {"same": "a.txt", "env": ".env", "key": "build/key", "out": "../outside.txt"}
    for name, target in (targets | {"twice": "out"}).items():
        Path("docs", name).symlink_to(target)
    assert indexed("docs") == ["docs/a.txt", "docs/same"]
    assert "not followed: docs/out, docs/twice." in caplog.text
    assert indexed("docs/out") == ["docs/out"]  # It was asked for.


def open_bits(index):
    """What the group and the others may do with any part of it."""
    bits = 0
    for path in index.path, *index.path.rglob("*"):
        bits |= stat.S_IMODE(path.stat().st_mode) & 0o077
    return bits


@pytest.mark.parametrize("is_later", [False, True])
@pytest.mark.parametrize(
    ("path", "mode", "expected"),
    [
        ("all/docs/inner/a.txt", 0o644, 0o055),
        ("all/docs/inner/a.txt", 0o640, 0o050),
        ("all/docs/inner/a.txt", 0o600, 0),
        ("all/docs/inner/a.txt", 0o604, 0),
        ("all/docs/inner", 0o700, 0),
        ("all", 0o750, 0o050),
        ("all/docs/program", 0o600, 0o055),  # It is not in the index.
    ],
)
def test_an_index_is_no_more_readable_than_any_file_in_it(path, mode, expected, is_later):
    owls("all/docs/inner/a.txt", "all/docs/b.txt")
    saved(bytes(range(256)), "all/docs/program")
    index = Index("./index")
    if is_later:
        index.update("all/docs")
    Path(path).chmod(mode)
    index.update("all/docs")
    assert open_bits(index) == expected
    index.update([{"id": "new", "text": "owl"}])
    index.delete("new")
    assert open_bits(index) == expected


def test_a_file_on_stdin_counts_and_a_pipe_does_not():
    path = write_jsonl("docs.jsonl", [{"id": "a", "text": "owl"}])
    path.chmod(0o600)
    subprocess.run([*CLI, "index", "./piped", "-"], input=path.read_bytes(), check=True)
    with path.open() as file:
        subprocess.run([*CLI, "index", "./redirected", "-"], stdin=file, check=True)
    assert (open_bits(Index("./piped")), open_bits(Index("./redirected"))) == (0o055, 0)


def memo(path):
    document = docx.Document()
    document.add_paragraph("The owl is for sale")
    Path(path).parent.mkdir(exist_ok=True)
    document.save(path)
    return Path(path)


ENCRYPTED = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504)


@pytest.mark.parametrize("name", ["memo.docx", "memo.txt"])
@pytest.mark.parametrize("source", ["docs", "docs/{}"])
def test_the_old_text_of_a_file_that_became_unreadable_is_no_hit(name, source):
    path = memo(f"docs/{name}") if "docx" in name else saved("owl", f"docs/{name}")
    index, readable = Index("i"), path.read_bytes()
    index.update(source.format(name))
    path.write_bytes(ENCRYPTED)
    if source == "docs":
        assert index.update().removed == 1
    else:
        with pytest.raises(SearchlabError, match="1 dropped"):
            index.update()
    assert index.search("owl") == []
    path.write_bytes(readable)
    assert index.update().added == 1


def test_the_rows_of_a_workbook_that_became_unreadable_are_no_hits():
    book, index = openpyxl.Workbook(), Index("i")
    for row in ["id", "text"], ["a", "owl"]:
        book.active.append(row)
    book.save("zoo.xlsx")
    assert index.update("zoo.xlsx").added == 1
    saved(ENCRYPTED, "zoo.xlsx")
    with pytest.raises(SearchlabError, match="1 dropped"):
        index.update()
    assert index.search("owl") == []


def test_outdated_text_goes_even_if_another_source_fails_the_update():
    index = Index("i")
    index.update(memo("docs/memo.docx").parent, saved('{"id": 1, "text": "bat"}', "a.jsonl"))
    saved(ENCRYPTED, "docs/memo.docx")
    saved("{", "a.jsonl")
    with pytest.raises(SearchlabError, match="line 1"):
        index.update()
    assert ids(index.search("owl bat")) == ["1"]


def test_a_file_that_is_the_same_keeps_its_text_when_a_reader_fails(monkeypatch):
    index = Index("i")
    index.update(saved("owl \N{EURO SIGN}", "docs/a.txt").parent)
    assert index.update("docs", read_as="docx").skipped == 1
    assert ids(index.search("owl")) == ["docs/a.txt"]


@pytest.mark.parametrize("bad", ['{"id": "a", "text": {"redacted": true}}', '{"id": "a", "te'])
def test_the_old_text_of_a_record_that_went_bad_is_no_hit(bad):
    rest = '\n{"id": "b", "text": "bat"}\n'
    index = Index("i")
    index.update(saved('{"id": "a", "text": "owl"}' + rest, "a.jsonl"), skip_bad=True)
    saved(bad + rest, "a.jsonl")
    assert index.update().removed == 1
    assert ids(index.search("owl bat")) == ["b"]


def test_a_bad_record_from_python_drops_only_its_own_old_version():
    index = Index("i")
    index.update([{"id": key, "text": "owl"} for key in "ab"])
    index.update([{"id": "a", "text": {}}, 7], skip_bad=True)
    assert ids(index.search("owl")) == ["b"]


def test_skipped_files_are_named(caplog):
    owls("docs/a.txt")
    for number in range(23):
        saved(bytes(range(256)), f"docs/{number:02}.bin")
    assert Index("i").update("docs").skipped == 23
    assert "docs/00.bin, docs/01.bin" in caplog.text
    assert "docs/19.bin and 3 more" in caplog.text
