"""A writer on a cluster may be killed at any point, and only one writes at a time."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest
from cluster_twins import Twins, connect, on_cluster, record_writes
from support import python, records, saved, write_jsonl

import searchlab
from searchlab.cluster.client import bulk
from searchlab.cluster.writing import lease
from searchlab.cluster.writing.ledger import LOCK, Ledger, drop, put
from searchlab.cluster.writing.write_lock import WriteLock, write_lock
from searchlab.errors import BusyError


class KilledError(Exception):
    pass


@pytest.fixture(autouse=True)
def _short_leases(monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.2)
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 1.5)


def dying_after(writes, patch):
    """No write arrives after so many, but for those of the lock, which spares a wait."""
    sent, write, commit = count(), bulk._write, WriteLock.commit

    def writing(connection, batch, index):
        if not next(iter(batch)).startswith(LOCK) and next(sent) >= writes:
            raise KilledError
        return write(connection, batch, index)

    def committing(lock, **changes):
        if next(sent) >= writes:
            raise KilledError
        commit(lock, **changes)

    patch.setattr(bulk, "_write", writing)
    patch.setattr(WriteLock, "commit", committing)


def edition(number):
    """Between two editions, each kind of change happens."""
    for old in Path("d").glob("only*"):
        old.unlink()
    saved("only here", f"d/only{number}.txt")
    saved(f"# Edition\n\n{number}", "d/changed.md")
    os.utime(saved("the same", "d/touched.txt"), (number, number))
    moving = {"moved": "it moves"}
    fixed = {"a": "ant", "b": "bee", "c": f"cat {number}", f"new{number}": "new"}
    write_jsonl("one.jsonl", records(fixed | (moving if number % 2 else {})))
    write_jsonl("two.jsonl", records({"z": "zebra"} | ({} if number % 2 else moving)))


def test_a_run_that_dies_at_any_write_carries_on(empty_address, monkeypatch):
    """The files may also change before the next run, even back to what the ledger last had."""
    monkeypatch.setattr(bulk, "_BATCH_ACTIONS", 4)
    twins, writes = Twins(empty_address), record_writes(monkeypatch)
    edition(0)
    twins.do("update", "d", "one.jsonl", "two.jsonl")
    for point in count(1):
        edition(point)
        goes_back = point % 3 == 0
        writes.clear()
        with monkeypatch.context() as patch:
            dying_after(point, patch)
            try:
                twins.remote.update()
                break
            except KilledError:
                pass
        if goes_back:
            edition(point - 1)
        twins.local.update()
        twins.remote.update()
        twins.check()
        sent = [key for kind, key in writes if kind == "index"]
        assert goes_back or len(sent) == len(set(sent)) == 4, point
    assert point > 6


@pytest.mark.parametrize("point", [1, 4])
def test_a_first_run_that_dies_carries_on(cluster_address, monkeypatch, point):
    twins = Twins(cluster_address())
    edition(0)
    with monkeypatch.context() as patch:
        dying_after(point, patch)
        with pytest.raises(KilledError):
            twins.remote.update("d", "one.jsonl", shards=1, replicas=0)
    twins.local.update("d", "one.jsonl")
    assert twins.remote.update("d", "one.jsonl", shards=1).added == (7 if point == 1 else 0)
    twins.check()


def test_a_run_that_restores_and_dies_can_be_repeated(empty_address, monkeypatch):
    index = searchlab.Index(empty_address)
    index.update(write_jsonl("one.jsonl", records({"a": "ant", "b": "bee"})))
    index.delete("a")
    with monkeypatch.context() as patch:
        patch.setattr(WriteLock, "commit", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            index.update(restore=["a"])
    assert index.update(restore=["a"]).unchanged == 2
    assert index.info().deleted == 0


def test_a_real_kill_leaves_no_text_and_nothing_is_sent_twice(cluster_address, monkeypatch, caplog):
    caplog.set_level("INFO", "searchlab")
    twins = Twins(cluster_address())
    write_jsonl("all.jsonl", records({str(n): f"secret {n}" for n in range(500)}))
    code = """if True:
        import os, sys, searchlab
        from searchlab.cluster.client import bulk
        write, bulk._BATCH_ACTIONS, bulk._IN_FLIGHT = bulk._write, 100, 1
        def dying(connection, batch, index):
            return os.kill(os.getpid(), 9) if "200" in batch else write(connection, batch, index)
        bulk._write = dying
        searchlab.Index(sys.argv[1]).update("all.jsonl", shards=1, replicas=0)
    """
    assert python(code, twins.address).returncode == -signal.SIGKILL
    assert list(twins.remote.path.iterdir()) == []
    writes = record_writes(monkeypatch)
    changes = twins.remote.update("all.jsonl")
    assert (changes.added, changes.unchanged, len(writes)) == (300, 200, 300)
    assert caplog.text.count("Waiting for the lock") == 1
    twins.local.update("all.jsonl")
    twins.check()


def test_a_live_holder_is_waited_for_and_never_ousted(empty_address):
    address = empty_address
    with ThreadPoolExecutor(1) as pool:
        with write_lock(connect(address)) as lock:
            with pytest.raises(BusyError, match="Another process"), write_lock(lock.connection, 0):
                pass
            waiter = pool.submit(searchlab.Index(address).update, records({"w": "waited"}))
            time.sleep(1.25 * lease.EXPIRY_SECONDS)
            lock.commit()
            assert not waiter.done()
        assert waiter.result().added == 1


def test_a_holder_that_lost_its_lease_writes_nothing(empty_address):
    address = empty_address
    ledger, before = Ledger(connect(address)), on_cluster(address)

    def slowly():
        yield {"_id": "late", "text": "late"}
        ledger.write([put(LOCK, "writer", "another")])
        time.sleep(lease.EXPIRY_SECONDS * 0.6)

    with pytest.raises(BusyError, match="lost its lock"):
        searchlab.Index(address).update(slowly())
    assert ledger.get(LOCK, "writer") == "another"
    ledger.write([drop(LOCK, "writer")])
    searchlab.Index(address).update([])
    assert on_cluster(address) == before


def test_of_two_first_runs_the_slower_writes_nothing(cluster_address):
    index = searchlab.Index(address := cluster_address())

    def overtaken():
        index.update(records({"a": "first"}), shards=1, replicas=0)
        yield from records({"a": "second"})

    with pytest.raises(BusyError, match="has just made"):
        index.update(overtaken())
    assert [row[2] for row in on_cluster(address)] == ["first"]
