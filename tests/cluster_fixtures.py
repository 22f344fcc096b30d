"""A real OpenSearch cluster of two nodes."""

import os
import shutil
from contextlib import contextmanager
from secrets import token_hex

import local_cluster
import pytest
from support import unavailable

import searchlab
from searchlab.cluster.client.address import parse_address


@pytest.fixture(scope="session")
def _started_cluster():
    if not local_cluster.is_installed():
        unavailable(f"OpenSearch is not in {local_cluster.PROGRAMS}; `make test` needs micromamba")
    with local_cluster.running_cluster(local_cluster.FOR_TESTS) as started:
        yield started


@pytest.fixture(scope="module")
def own_cluster(_started_cluster):
    """This process's cluster. A module may kill its second node, and the next finds it whole."""
    _started_cluster.start()
    return _started_cluster


@pytest.fixture(scope="module")
def cluster(request):
    """Its nodes, as an address lists them."""
    return os.environ.get("SEARCHLAB_TEST_CLUSTER") or str(request.getfixturevalue("own_cluster"))


@contextmanager
def fresh_addresses(nodes):
    from searchlab.cluster.client.connection import Connection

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
    from searchlab.cluster.client.connection import Connection
    from searchlab.cluster.schema import Settings
    from searchlab.cluster.writing.ledger import Ledger
    from searchlab.cluster.writing.write_lock import own_settings

    connection = Connection(parse_address(_reused_address))
    both = f"/{connection.index},{Ledger(connection).name}"
    connection.request("POST", f"{both}/_refresh")
    everything = {"query": {"match_all": {}}}
    connection.request("POST", f"{both}/_delete_by_query", everything, refresh=True)
    settings = Settings(index_id=own_settings(connection).index_id)
    connection.request("PUT", "_mapping", {"_meta": settings.as_meta()})
    shutil.rmtree(searchlab.Index(_reused_address).path, ignore_errors=True)
    return _reused_address
