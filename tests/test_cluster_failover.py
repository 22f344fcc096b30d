"""With one replica, a node that is killed in the middle of a job loses nothing."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

from searchlab import Index
from searchlab.cluster.client import bulk
from searchlab.cluster.client.address import parse_address
from searchlab.cluster.client.connection import Connection

ROWS = [{"id": f"{n:04}", "text": f"every w{n % 7} " + "word " * (n % 5)} for n in range(1500)]


def primaries_on_second_node(connection):
    shards = connection.request("GET", "_search_shards")
    primaries = (copy for copies in shards["shards"] for copy in copies if copy["primary"])
    return sum(shards["nodes"][copy["node"]]["name"] == "second" for copy in primaries)


def test_a_node_is_killed_while_indexing_and_again_while_searching(own_cluster, monkeypatch):
    index = Index(address := f"opensearch+http://{own_cluster}/docs")
    connection, doomed = Connection(parse_address(address)), own_cluster.nodes[1]
    send, sent, lost_primaries = Connection.bulk, [], []

    def send_and_kill(self, lines, count, **where):
        """The other batch in flight is cut off."""
        sent.extend([count] * (b'"every w' in lines))
        if sum(sent) > len(ROWS) / 3 and not lost_primaries:
            lost_primaries.append(primaries_on_second_node(connection))
            doomed.kill()
        return send(self, lines, count, **where)

    monkeypatch.setattr(bulk, "BATCH_BYTES", 50_000)
    monkeypatch.setattr(Connection, "bulk", send_and_kill)
    assert index.update(ROWS, replicas=1).added == len(ROWS)
    assert lost_primaries[0] > 0
    assert [hit["_id"] for hit in connection.scan({})] == [row["id"] for row in ROWS]
    assert index.update(ROWS).unchanged == len(ROWS)

    own_cluster.start()
    wanted = [row["id"] for row in ROWS if "w3" in row["text"]]
    has_begun, has_died = Event(), Event()

    def keep_searching():
        afterwards = 0
        while afterwards < 10:
            afterwards += has_died.is_set()
            found = sorted(hit.id for hit in index.search("w3", len(ROWS), "bm25", fold=False))
            has_begun.set()
            assert found == wanted

    with ThreadPoolExecutor() as pool:
        searchers = [pool.submit(keep_searching) for _ in range(3)]
        has_begun.wait(60)
        doomed.kill()
        has_died.set()
        for searcher in searchers:
            searcher.result()
    assert connection.request("GET", "/_cluster/health")["number_of_nodes"] == 1
