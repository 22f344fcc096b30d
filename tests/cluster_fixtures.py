"""A real OpenSearch cluster of two nodes."""

import fcntl
import os
import shutil
from contextlib import ExitStack, contextmanager
from secrets import token_hex

import local_cluster
import pytest
from filelock import FileLock
from support import unavailable

import searchlab
from searchlab.cluster.address import parse_address


def _started():
    if not local_cluster.is_installed():
        unavailable(f"OpenSearch is not in {local_cluster.PROGRAMS}; `make test` needs micromamba")
    return local_cluster.running_cluster(local_cluster.FOR_TESTS)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Its nodes, as an address lists them. The first worker to need it starts it for all."""
    if nodes := os.environ.get("SEARCHLAB_TEST_CLUSTER"):
        yield nodes
        return
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    listing, turn = shared / "cluster-nodes", FileLock(shared / "cluster-start")
    with ExitStack() as stack, (shared / "cluster-users").open("w") as users:
        with turn:
            fcntl.flock(users, fcntl.LOCK_SH)
            if is_owner := not listing.exists():
                listing.write_text(str(stack.enter_context(_started())))
        yield listing.read_text()
        if is_owner:
            fcntl.flock(users, fcntl.LOCK_EX)  # It waits for the other workers to finish.
            listing.unlink()
        fcntl.flock(users, fcntl.LOCK_UN)


@pytest.fixture(scope="module")
def own_cluster():
    """A cluster whose second node a test may kill."""
    with _started() as started:
        yield started


@contextmanager
def fresh_addresses(nodes):
    from searchlab.cluster.connection import Connection

    prefix = f"opensearch+http://{nodes}/test-{token_hex(6)}"
    given = []

    def fresh():
        given.append(f"{prefix}-{len(given)}")
        return given[-1]

    try:
        yield fresh
    finally:
        connection = Connection(parse_address(prefix))
        connection.request("DELETE", f"/*{connection.index}*", expand_wildcards="all")


@pytest.fixture(scope="module")
def cluster_address(cluster):
    """A function that gives an unused address. Its indexes are deleted after the module."""
    with fresh_addresses(cluster) as fresh:
        yield fresh


@pytest.fixture(scope="module")
def _reused_address(cluster_address):
    searchlab.Index(address := cluster_address()).update([], shards=2, replicas=0)
    return address


@pytest.fixture
def empty_address(_reused_address):
    """That of an index with nothing in it. Emptying one is much quicker than making one."""
    from searchlab.cluster.connection import Connection
    from searchlab.cluster.ledger import Ledger
    from searchlab.cluster.schema import Settings
    from searchlab.cluster.write_lock import own_settings

    connection = Connection(parse_address(_reused_address))
    both = f"/{connection.index},{Ledger(connection).name}"
    connection.request("POST", f"{both}/_refresh")
    everything = {"query": {"match_all": {}}}
    connection.request("POST", f"{both}/_delete_by_query", everything, refresh=True)
    settings = Settings(index_id=own_settings(connection).index_id)
    connection.request("PUT", "_mapping", {"_meta": settings.as_meta()})
    shutil.rmtree(searchlab.Index(_reused_address).path, ignore_errors=True)
    return _reused_address
