"""Kills, full disks and damage, with real processes."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import alter, build, ids, python, records, write_jsonl

from searchlab import Index

# Forks one writer for each step that touches the disk, and has it killed at that step.
KILLER = """
import gc, itertools, os, shutil, signal, sqlite3, sys
gc.disable()  # A scan in a child would copy the pages that it shares.
import searchlab.jobs.embed_index, searchlab.jobs.update_index, searchlab.jobs.maintain
from searchlab import Index
job = sys.argv[1]
if "embed" in job:
    import searchlab.encoders.torch_encoder
if "embed" in job or "delete" in job:
    import sqlite_utils  # It imports pandas, which is too slow to do in each child.
Index("warm").update([{"text": "so that no child has to load the kernels"}])

def die_at(step):
    steps = itertools.count(1)
    def take_step(*_):
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)
    def stepping(function):
        def wrapped(*arguments, **options):
            take_step()
            return function(*arguments, **options)
        return wrapped
    def connect(*arguments, real=sqlite3.connect, **options):
        connection = real(*arguments, **options)
        writes = ("COMMIT", "VACUUM", "DELETE FROM s", "INSERT INTO s", "REPLACE")
        connection.set_trace_callback(lambda sql: sql.startswith(writes) and take_step())
        return connection
    os.fsync, os.rename, os.unlink = map(stepping, (os.fsync, os.rename, os.unlink))
    sqlite3.connect = connect

for step in itertools.count(1):
    folder = f"killed/{step}"
    if os.path.exists("before"):
        shutil.copytree("before", folder)
    if not (child := os.fork()):
        die_at(step)
        eval(job, {"index": Index(folder)})
        os._exit(0)
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        assert status == -9
    else:
        break
"""


def state(index):
    if not (index.path / "catalog.db").exists():
        return None
    assert index.check().problems == []
    rankers = ["bm25", "dense"] if index.info().vectors else ["bm25"]
    return [
        (hit.id, hit.snippet) for ranker in rankers for hit in index.search("laptop", 99, ranker)
    ]


@pytest.fixture
def before(tiny):
    index = Index("./before")
    texts = {str(number): f"laptop {number}" for number in range(12)}
    index.update(write_jsonl("docs.jsonl", records(texts)))
    index.embed(tiny)
    index.update(records({"late": "a late laptop"}))
    index.delete("0")
    write_jsonl("docs.jsonl", records(dict(list(texts.items())[3:]) | {"5": "a new laptop"}))
    return index


@pytest.mark.parametrize(
    ("job", "commit"),
    [
        ("index.update('docs.jsonl')", "first"),
        ("index.update('docs.jsonl')", "small"),
        ("index.update('docs.jsonl')", "large"),
        ("index.delete(*'1234567')", "large"),
        ("index.compact()", "large"),
        ("index.embed(precision='fp32')", "large"),
    ],
)
def test_a_kill_at_any_step_leaves_the_old_commit_or_the_new(before, job, commit):
    if commit == "first":
        shutil.rmtree(before.path)
    if commit == "small":  # Beside these, the changes fit in a delta.
        before.update(records({f"pad{number}": "pad" for number in range(200)}))
    old = state(before)
    subprocess.run([sys.executable, "-c", KILLER, job], check=True)
    *killed, finished = (
        Index(path) for path in sorted(Path("killed").iterdir(), key=lambda path: int(path.name))
    )
    new = state(finished)
    states = [state(index) for index in killed]
    assert len(states) >= 8
    assert all(found in (old, new) for found in states)
    assert (states[0], states[-1]) == (old, new)
    for index, found in zip(killed, states, strict=True):
        if found != new or "delete" not in job:
            eval(job, {"index": index})
            assert state(index) == new
            summaries = 2 if commit == "small" else 1
            assert len(list(index.path.glob("*.s*"))) == index.info().segments + summaries


@pytest.mark.parametrize("room", [0, 2_000, 40_000, 400_000])
@pytest.mark.parametrize("job", [["index", "big.jsonl"], ["compact"], ["delete", "1"], ["embed"]])
def test_a_full_disk_leaves_a_whole_commit_and_a_sentence(before, job, room):
    """A limit on the size of files makes writes fail as a full disk does."""
    noise = random.Random(0).randbytes  # which no compression makes fit
    write_jsonl("big.jsonl", records({f"n{number}": noise(600).hex() for number in range(900)}))
    old = state(before)
    code = f"""
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
from searchlab.commands.main import main
main()
"""
    result = python(code, job[0], before.path, *job[1:], "--quiet")
    if room < 400_000 or job[0] == "index":
        assert result.returncode == 1
    if result.returncode:
        assert result.stderr.startswith("Error: Cannot use the index")
        assert result.stderr.count("\n") == 1
        assert state(before) == old
    assert before.check().problems == []


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("pattern", ["*.segment", "*.summary", "*.faiss"])
@pytest.mark.parametrize(
    ("fault", "damage"),
    [
        ("missing", Path.unlink),
        ("truncated", lambda path: os.truncate(path, 99)),
        ("altered", flip_a_byte),
    ],
)
def test_check_finds_damage_and_repair_mends_it(before, command, pattern, fault, damage):
    before.embed()
    whole, victim = state(before), next(before.path.glob(pattern))
    damage(victim)
    assert f"{victim.name} is {fault}" in command("check", before.path, status=1).stdout
    assert "are whole" in command("check", before.path, "--repair").stdout
    index = Index.open(before.path)
    assert (index.embed().documents > 0) == (pattern == "*.faiss")
    assert state(index) == whole


def test_an_altered_document_is_found_and_its_source_restores_it(command):
    command("index", "i", write_jsonl("docs.jsonl", records({"a": "barn owl"})))
    alter(Index("i"), b"barn owl", b"\xc3")
    assert "the document 'a' is altered" in command("check", "i", "--repair", status=1).stdout
    command("index", "i")
    command("check", "i")
    assert Index("i").document("a").text == "barn owl"


def test_an_index_can_be_moved_and_copied(before):
    whole = state(before)
    copy = Index(shutil.copytree(before.path, Path("copy")))
    moved = Index(before.path.rename("moved"))
    copy.update()
    assert state(moved) == whole != state(copy)


def test_readers_never_fail_during_merges_and_compaction():
    index = build({str(number): "owl" for number in range(20)})
    code = """
import sys, searchlab
index = searchlab.Index.open(sys.argv[1])
for turn in range(25):
    index.update([{"id": f"extra{turn}{side}", "text": "owl"} for side in "ab"])
    if turn % 3 == 0:
        index.delete(f"extra{turn}a", f"extra{turn}b")
        index.compact()
"""
    sizes = set()
    with subprocess.Popen([sys.executable, "-c", code, index.path]) as writer:
        while writer.poll() is None:
            sizes.add(len(ids(index.search('"owl"', 1000, where="id != ''"))))
            assert index.check().problems == []
            assert index.info().documents % 2 == 0
    assert writer.returncode == 0
    assert len(sizes) > 1
    assert all(size % 2 == 0 for size in sizes)
