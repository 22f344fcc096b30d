"""A watched index follows its files, however they are saved."""

import errno
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import urllib.request
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import watchfiles
import web_site
from support import CLI, build, indexed, saved, write_jsonl
from watching import catch_up, texts, wait_for, wait_for_word, watching

import searchlab
from searchlab.ingest.sources.folder_source import FolderSource
from searchlab.ingest.watch import monitor
from searchlab.jobs import background_embedder, watch_index, watched_source
from searchlab.store.transaction import sole_embedder, sole_writer

FILES = {f"{name}.txt": f"the {name} page" for name in ("ant", "bee", "cat", "dog", "eel")}


@pytest.fixture(autouse=True)
def _only_events(monkeypatch):
    """An audit would find in the end whatever the events miss, and so hide their faults."""
    monkeypatch.setattr(monitor, "AUDIT_SECONDS", 3600)
    monkeypatch.setattr(monitor, "POLL_SECONDS", 0.1)
    monkeypatch.setattr(watched_source, "RETRY_SECONDS", 0.3)


@pytest.fixture
def index():
    return indexed(FILES)


def git(*arguments):
    settings = "-c", "user.name=a", "-c", "user.email=a@example.com"
    subprocess.run(["git", "-C", "d", *settings, *arguments], check=True, capture_output=True)


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]


def lacks_vectors(index):
    return index.info().vectors[0].missing


def test_saves_new_folders_renames_and_removals_end_as_a_fresh_index(index):
    saved("an early emu", "d/ant.txt")
    Path("d/eel.txt").unlink()
    with watching(index) as updates:
        assert updates == [searchlab.Changes(updated=1, removed=1, unchanged=3)]
        saved("a deep newt", "d/x/y/newt.txt")
        Path("d/empty").mkdir()
        wait_for_word(index, "newt", "d/x/y/newt.txt")
        saved("an owl", "d/empty/owl.txt")
        Path("d/x").rename("d/z")
        Path("d/bee.txt").unlink()
        wait_for_word(index, "newt", "d/z/y/newt.txt")
        shutil.rmtree("d/empty")
        saved("an owl again", "d/empty/other.txt")
        wait_for_word(index, "owl", "d/empty/other.txt")
        saved("a yak", "d/empty/other.txt")
        saved("a zebra", "d/z/y/newt.txt")
        wait_for_word(index, "yak zebra", "d/empty/other.txt", "d/z/y/newt.txt")
    (fresh := searchlab.Index("fresh")).update("d")
    assert texts(index) == texts(fresh)
    assert not index.check().problems


def test_no_change_is_lost_during_an_update(monkeypatch):
    for name, text in FILES.items():
        saved(text, f"d/{name}")
    update, words = watch_index.update, ["second", "first"]

    def update_and_then_save(*arguments):
        if len(words) == 2:
            saved("fleeting", "d/brief.txt")
        changes = update(*arguments)
        Path("d/brief.txt").unlink(missing_ok=True)
        if words:
            saved(words.pop(), "d/ant.txt")
        return changes

    monkeypatch.setattr(watch_index, "update", update_and_then_save)
    with watching(index := searchlab.Index("index"), "d"):
        wait_for_word(index, "second fleeting", "d/ant.txt")


def test_a_removed_file_that_is_back_only_during_the_update_goes(index, monkeypatch):
    update = watch_index.update

    def with_the_file_back(*arguments):
        back = saved("back", "d/cat.txt")
        try:
            return update(*arguments)
        finally:
            back.unlink()

    with watching(index):
        monkeypatch.setattr(watch_index, "update", with_the_file_back)
        Path("d/cat.txt").unlink()
        wait_for(lambda: "d/cat.txt" not in index)


def test_a_steady_stream_of_writes_is_committed(index):
    with watching(index), Path("d/log.txt").open("w", buffering=1) as log:
        wait_for(lambda: log.write("a line\n") and "d/log.txt" in index)


def test_a_save_goes_ahead_of_the_rest_of_a_large_change(index, monkeypatch):
    update, scopes = watch_index.update, []

    def save_during_the_first(folder, inputs, options, progress):
        scopes.extend(map(list, options.scopes.values()))
        if len(scopes) == 1:
            saved("a lynx", "d/cat.txt")
        return update(folder, inputs, options, progress)

    for number in range(8):
        saved("bulk", f"elsewhere/{number}.txt")
    monkeypatch.setattr(watched_source, "SLICE_BYTES", 1)
    with watching(index):
        monkeypatch.setattr(watch_index, "update", save_during_the_first)
        Path("elsewhere").rename("d/bulk")
        wait_for(lambda: len(texts(index)) == 13 and ["cat.txt"] in scopes)
    assert scopes.index(["cat.txt"]) < scopes.index(["bulk/7.txt"])


def test_a_site_is_crawled_only_if_it_is_named_and_then_once(index):
    with web_site.running() as site:
        site.pages = {"/": web_site.html("Home")}
        with watching(index, "d", site.origin, delay=0):
            assert len(texts(index)) == 6
            site.visits.clear()
            catch_up(index)
        with watching(index):
            catch_up(index)
        assert not site.visits


def as_vim(path, text):
    saved("", path.with_name("4913")).unlink()
    saved(text, path.with_name(f".{path.name}.swp"))
    path.rename(f"{path}~")
    path.write_text(text)


def as_jetbrains(path, text):
    new = saved(text, f"{path}___jb_tmp___")
    old = path.rename(f"{path}___jb_old___")
    new.rename(path)
    old.unlink()


def as_emacs(path, text):
    saved(text, path.with_name(f"#{path.name}#"))
    path.write_text(text)


def by_rename(path, text):
    saved(text, path.with_name("sedX81a")).rename(path)


def test_editors_never_leave_a_document_missing_or_doubled(index):
    with watching(index) as updates:
        for number, save in enumerate([as_vim, as_jetbrains, as_emacs, by_rename]):
            save(Path("d/cat.txt"), f"version{number}")
            wait_for_word(index, f"version{number}", "d/cat.txt")
    assert not any(changes.added or changes.removed for changes in updates)
    assert index.update() == searchlab.Changes(unchanged=5)


@pytest.mark.parametrize("step", ["named_entries", "read_each", "_contents"])
def test_a_file_that_an_editor_moves_aside_during_an_update_stays(index, monkeypatch, step, caplog):
    usual, aside = getattr(FolderSource, step), Path("d/cat.txt~")

    def with_the_file_aside(*arguments):
        monkeypatch.setattr(FolderSource, step, usual)
        result = usual(*arguments)
        Path("d/cat.txt").rename(aside)
        return result

    def update_and_then_save(*arguments):
        changes = update(*arguments)
        if aside.exists():
            aside.unlink()
            saved("third", "d/cat.txt")
        return changes

    update, mode = watch_index.update, index.path.stat().st_mode
    with watching(index) as updates:
        monkeypatch.setattr(FolderSource, step, with_the_file_aside)
        monkeypatch.setattr(watch_index, "update", update_and_then_save)
        saved("second", "d/cat.txt")
        wait_for_word(index, "third", "d/cat.txt")
    assert not any(changes.removed for changes in updates)
    assert (index.path.stat().st_mode, warnings(caplog)) == (mode, [])


def test_a_single_file_and_a_database_with_a_log():
    notes = saved("first", "notes.md")
    with closing(sqlite3.connect("rows.db", isolation_level=None)) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE t (id, text); INSERT INTO t VALUES ('a', 'x')"
        )
        with watching(index := searchlab.Index("index"), notes, "rows.db"):
            for word in "second", "third":
                by_rename(notes, word)
                database.execute("INSERT INTO t VALUES (?, ?)", (word, word))
                wait_for_word(index, word, "notes.md", word)


def test_reading_a_database_is_no_change(index):
    with closing(sqlite3.connect("d/rows.db", isolation_level=None)) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE t (id, text); INSERT INTO t VALUES ('a', 'x')"
        )
    with watching(index, "d", records=True) as updates:
        catch_up(index)
        wait_for(lambda: len(updates) == 2)
    assert updates[1] == searchlab.Changes(added=1)


@pytest.mark.parametrize("how", ["removed", "unmounted"])
def test_a_folder_that_goes_and_comes_back_loses_nothing(index, caplog, how):
    with watching(index) as updates:
        shutil.copytree("d", "copy")
        shutil.rmtree("d")
        if how == "unmounted":
            Path("d").mkdir()
        wait_for(lambda: warnings(caplog))
        assert len(texts(index)) == 5
        shutil.copytree("copy", "d", dirs_exist_ok=True)
        catch_up(index)
        saved("a lynx", "d/cat.txt")
        wait_for_word(index, "lynx", "d/cat.txt")
    assert not any(changes.removed for changes in updates)
    assert len(warnings(caplog)) == 1


def test_a_folder_that_is_missing_at_the_start_is_read_when_it_appears(index, caplog):
    Path("d").rename("away")
    with watching(index):
        wait_for(lambda: "is missing" in caplog.text)
        Path("away").rename("d")
        catch_up(index)
    assert len(texts(index)) == 6


def test_losing_most_files_blocks_no_other_change_and_names_the_cure(index, caplog, command):
    with watching(index):
        for name in list(FILES)[:4]:
            Path("d", name).unlink()
        catch_up(index)
        wait_for(lambda: warnings(caplog))
        assert len(texts(index)) == 6
        [warning] = warnings(caplog)
        assert "4 documents" in warning
        command(*warning.split("`")[1].split()[1:])
        catch_up(index)
    assert sorted(texts(index)) == ["d/eel.txt", "d/mark.txt"]


def test_a_checkout_of_a_far_smaller_branch_and_a_renamed_folder_need_no_prune(caplog):
    saved("a seed", "d/seed.txt")
    git("init", "-b", "small")
    git("add", ".")
    git("commit", "-m", "small")
    git("checkout", "-b", "large")
    for number in range(300):
        saved(f"page {number}", f"d/many/{number % 10}/{number}.txt")
    git("add", ".")
    git("commit", "-m", "large")
    with watching(index := searchlab.Index("index"), "d"):
        git("checkout", "small")
        wait_for(lambda: list(texts(index)) == ["d/seed.txt"])
        git("checkout", "large")
        wait_for(lambda: len(texts(index)) == 301)
        Path("d/many").rename("d/moved")
        wait_for(lambda: "d/many/0/0.txt" not in index)
        assert len(texts(index)) == 301
    Path("d/moved").rename("d/many")
    index.update(prune=True)
    shutil.rmtree("d/many")
    with pytest.raises(searchlab.SearchlabError, match="300 of the 301"):
        next(index.watch("d"))
    git("checkout", "small")
    with watching(index, "d") as updates:
        assert updates == [searchlab.Changes(removed=300, unchanged=1)]


@pytest.mark.parametrize("source", ["d", "d/rows.jsonl"])
def test_a_half_written_record_file_is_named_once_and_then_read(index, caplog, source):
    rows = write_jsonl("d/rows.jsonl", [{"id": "a", "text": "first"}])
    index = searchlab.Index("records")
    index.update("d", **{"records": True} if source == "d" else {"exclude": "*.jsonl"})
    index.update(source)
    with watching(index):
        with rows.open("a", buffering=1) as file:
            file.write('{"id": "b", "te')
            file.flush()
            catch_up(index)
            wait_for(lambda: warnings(caplog))
            catch_up(index)
            assert "a" in index
            file.write('xt": "second"}\n')
        wait_for_word(index, "second", "b")
    [warning] = warnings(caplog)
    assert "rows.jsonl, line 2" in warning


def test_what_is_left_out_causes_no_update_until_the_rules_change(monkeypatch):
    for name, text in (FILES | {".gitignore": "node_modules/\n*.log\n"}).items():
        saved(text, f"d/{name}")
    update, scopes = watch_index.update, []

    def noted(folder, inputs, options, progress):
        scopes.extend(name for scope in (options.scopes or {}).values() for name in scope)
        return update(folder, inputs, options, progress)

    monkeypatch.setattr(watch_index, "update", noted)
    with watching(index := searchlab.Index(Path("d/indexes/own")), "d", exclude=["*.tmp"]):
        for name in ".git/a", "node_modules/m/a.js", "a.log", ".hidden", "a.tmp":
            saved("noise", f"d/{name}")
        catch_up(index)
        catch_up(index)
        assert set(scopes) == {"mark.txt"}
        saved("cat.txt\n*.log\n", "d/.gitignore")
        wait_for_word(index, "noise cat", "d/node_modules/m/a.js")


def test_an_audit_finds_what_no_event_tells(index, monkeypatch):
    monkeypatch.setattr(monitor, "AUDIT_SECONDS", 0.1)
    git("init")
    with watching(index):
        saved("cat.txt\n", "d/.git/info/exclude")
        wait_for_word(index, "cat")


def test_links_and_names_that_are_not_utf8(index):
    odd = Path(os.fsdecode(b"d/caf\xe9"))
    saved("first", odd / "a.txt")
    saved("first", "d/sub/target.txt")
    Path("d/link.txt").symlink_to("sub/target.txt")
    with watching(index):
        saved("second", odd / "a.txt")
        saved("second", os.fsdecode(b"d/\xff.txt"))
        saved("second", "d/sub/target.txt")
        wait_for(lambda: list(texts(index).values()).count("second") == 4)


def test_a_folder_that_becomes_private_makes_the_index_private(index):
    saved("a secret", "d/sub/a.txt")
    with watching(index):
        assert index.path.stat().st_mode & 0o005
        Path("d/sub").chmod(0o700)
        wait_for(lambda: not index.path.stat().st_mode & 0o077)


def test_at_the_limit_of_inotify_the_files_are_polled(index, monkeypatch, caplog):
    def refuse(*paths, **options):
        raise OSError(errno.ENOSPC, "OS file watch limit reached.")
        yield

    monkeypatch.setattr(watchfiles, "watch", refuse)
    with watching(index):
        catch_up(index)
        catch_up(index)
    [warning] = warnings(caplog)
    assert "max_user_watches" in warning


def test_other_processes_may_hold_the_lock_and_add_or_delete_sources(index, caplog):
    caplog.set_level("INFO")
    with watching(index):
        with sole_writer(index.path):
            saved("a lynx", "d/cat.txt")
            wait_for(lambda: "Another process" in caplog.text)
        wait_for_word(index, "lynx", "d/cat.txt")
        saved("first", "e/a.txt")
        searchlab.Index("index").update("e")
        catch_up(index, "e")
        searchlab.Index("index").delete(sources=["d"])
        saved("a puma", "d/cat.txt")
        catch_up(index, "e")
    assert sorted(texts(index)) == ["e/a.txt", "e/mark.txt"]
    assert not warnings(caplog)


def test_vectors_follow_and_the_model_is_loaded_before_the_first_change(index, tiny, monkeypatch):
    from searchlab.encoders.torch_encoder import TorchEncoder

    index.embed(tiny)
    with watching(index) as updates:
        monkeypatch.setattr(TorchEncoder, "__init__", lambda *_: pytest.fail("It was loaded."))
        saved("a new page", "d/fox.txt")
        wait_for(lambda: len(updates) == 2 and not lacks_vectors(index))
        with sole_embedder(index.path):
            catch_up(index)
            assert lacks_vectors(index) == 1
        wait_for(lambda: not lacks_vectors(index))
    assert len(index.search("page", ranker="dense", fold=False)) == 7


def test_a_save_gets_its_vectors_before_a_backlog(index, tiny, monkeypatch):
    index.embed(tiny)
    embed, firsts = background_embedder.embed_index, []

    def endless_at_first(folder, reader, request, progress, first):
        firsts.append(first)
        while len(firsts) == 1:
            wait_for(lambda: progress("Embedding", 0, 1))
        return embed(folder, reader, request, progress, first)

    monkeypatch.setattr(background_embedder, "embed_index", endless_at_first)
    with watching(index):
        saved("a backlog", "d/fox.txt")
        wait_for(lambda: firsts)
        catch_up(index)
        wait_for(lambda: len(firsts) >= 3 and not lacks_vectors(index))
    assert firsts[:3] == [6, 7, 6]


def test_a_large_change_gets_its_vectors_once_it_has_been_read(index, tiny, monkeypatch):
    index.embed(tiny)
    for number in range(4):
        saved(f"bulk {number}", f"elsewhere/{number}.txt")
    embed, sizes = background_embedder.embed_index, []

    def noted(*arguments):
        sizes.append(index.info().documents)
        return embed(*arguments)

    monkeypatch.setattr(background_embedder, "embed_index", noted)
    monkeypatch.setattr(background_embedder, "_FEW", 0)
    monkeypatch.setattr(watched_source, "SLICE_BYTES", 1)
    with watching(index):
        Path("elsewhere").rename("d/bulk")
        wait_for(lambda: len(texts(index)) == 9 and not lacks_vectors(index))
    assert set(sizes) == {9}


def test_what_cannot_be_watched_is_refused_at_once(index, command, monkeypatch):
    assert (
        "nothing to watch" in command("index", build({"a": "x"}).path, "--watch", status=2).stderr
    )
    assert "no index" in command("index", "other", "--watch", status=1).stderr
    assert "Cannot read" in command("index", "other", "nowhere", "--watch", status=1).stderr
    assert "not both" in command("index", "index", "--watch", "--dry-run", status=2).stderr
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    for name in "index", "serve":
        assert "read-only" in command(name, "index", "--watch", status=1).stderr


@pytest.mark.usefixtures("_hearing_ctrl_c")
@pytest.mark.parametrize(("name", "end"), [("index", signal.SIGINT), ("serve", signal.SIGTERM)])
def test_the_commands_print_a_line_for_each_update_and_end_cleanly(index, name, end):
    options = ["--port", "0", "--token", "t" * 16] * (name == "serve")
    command = [*CLI, name, "index", "--watch", "--format", "json", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            url = json.loads(process.stdout.readline())["url"] if name == "serve" else None
            assert json.loads(process.stdout.readline())["unchanged"] == 5
            saved("a lynx", "d/cat.txt")
            assert json.loads(process.stdout.readline())["updated"] == 1
            if url:
                headers = {"Authorization": "Bearer " + "t" * 16}
                request = urllib.request.Request(f"{url}api/search?q=lynx", headers=headers)
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                    request
                ) as reply:
                    assert b"d/cat.txt" in reply.read()
        finally:
            process.send_signal(end)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, b"Traceback" in errors) == (0, False)


def test_an_index_that_is_moved_away_and_back_is_still_updated(index, caplog):
    with watching(index):
        index.path.rename("away")
        wait_for(lambda: "Changes wait" in caplog.text)
        saved("a lynx", "d/cat.txt")
        Path("away").rename(index.path)
        wait_for_word(index, "lynx", "d/cat.txt")


@pytest.mark.parametrize("name", ["cat", "new"])
def test_a_file_that_changes_between_its_digest_and_its_reading_is_read_again(
    index, monkeypatch, name
):
    """As when two checkouts come during an update. The digest must vouch for no other text."""
    usual, path = FolderSource._contents, saved("the first branch", f"d/{name}.txt")

    def save_and_read(*arguments):
        by_rename(path, "the other branch, too")
        return usual(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(FolderSource, "_contents", save_and_read)
        if name == "cat":  # Its digest has been taken by now, and it is yet to be opened.
            read_each = FolderSource.read_each
            patch.setattr(
                FolderSource, "read_each", lambda *a: by_rename(path, "other") or read_each(*a)
            )
        index.update()
    if name == "cat":
        by_rename(path, "the first branch")
    index.update()
    assert texts(index)[f"d/{name}.txt"] == path.read_text()


def test_vectors_follow_again_after_any_failure(index, tiny, monkeypatch, caplog):
    index.embed(tiny)
    embed = background_embedder.embed_index

    def fail_once(*arguments):
        monkeypatch.setattr(background_embedder, "embed_index", embed)
        raise RuntimeError("out of memory")

    monkeypatch.setattr(background_embedder, "embed_index", fail_once)
    with watching(index):
        catch_up(index)
        wait_for(lambda: not lacks_vectors(index))
    [warning] = warnings(caplog)
    assert "out of memory" in warning


def test_rerank_scores_a_changed_file_by_meaning_before_its_vectors_are_in(index, tiny):
    index.embed(tiny)
    with watching(index):
        with sole_embedder(index.path):
            saved("the lynx page", "d/cat.txt")
            wait_for_word(index, "lynx", "d/cat.txt")
            early = index.search("lynx page", ranker="rerank", fold=False)
            assert lacks_vectors(index) == 1
        wait_for(lambda: not lacks_vectors(index))
    late = index.search("lynx page", ranker="rerank", fold=False)
    scores = [{hit.id: hit.score for hit in hits} for hits in (early, late)]
    assert scores[0] == pytest.approx(scores[1], abs=0.01)


@pytest.mark.usefixtures("_hearing_ctrl_c")
@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_watch_even_if_a_finalizer_swallows_it(index, command, monkeypatch, end):
    def collect():
        with suppress(KeyboardInterrupt):
            signal.raise_signal(end)

    def fail(*_):
        pytest.fail("It went on watching.")

    fake_gc = SimpleNamespace(collect=collect, freeze=lambda: None)
    monkeypatch.setattr("searchlab.commands.watching.gc", fake_gc)
    monkeypatch.setattr(watch_index, "_VECTOR_SECONDS", -1)
    monkeypatch.setattr(monitor.Monitor, "look", lambda *_: looks.pop() if looks else fail())
    looks = [None]
    assert "5 unchanged" in command("index", "index", "--watch").stdout
