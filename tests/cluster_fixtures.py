"""A real OpenSearch cluster of two nodes."""

import os
from contextlib import contextmanager
from secrets import token_hex

import pytest
from support import unavailable

from searchlab.cluster.address import parse_address


@pytest.fixture(scope="session")
def cluster():
    """Its nodes, as an address lists them: HOST:PORT,HOST:PORT."""
    return os.environ.get("SEARCHLAB_TEST_CLUSTER") or unavailable("no cluster is running")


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
