"""Requests reach the real cluster, through a proxy that adds TLS, a password and faults."""

import json
import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import time

import pytest
import trustme
from cluster_proxy import altering, cutting_the_reply, hanging, losing_the_reply, proxy_to, replying
from support import SAMPLE, python

from searchlab import SearchlabError
from searchlab.cluster.client import bulk, connection, nodes, retries
from searchlab.cluster.client.address import parse_address
from searchlab.cluster.client.bulk import Action, write_bulk
from searchlab.cluster.client.connection import ConflictError, Connection, NotFoundError

AUTH, SECRET = "SEARCHLAB_CLUSTER_AUTH", "ann:pä:ß€"
KEYS = [f"{number:02}" for number in range(25)]
ALL = {"size": 100, "sort": ["id"]}
REJECTED = {"type": "rejected_execution_exception", "reason": "the queue is full"}


def connect(address):
    return Connection(parse_address(address))


def keys(reply):
    return [hit["_id"] for hit in reply["hits"]["hits"]]


@pytest.fixture(scope="module")
def filled(cluster_address):
    link = connect(address := cluster_address())
    fields = {"id": {"type": "keyword"}, "n": {"type": "integer"}}
    settings = {"number_of_shards": 2, "number_of_replicas": 0}
    link.request("PUT", "", {"settings": settings, "mappings": {"properties": fields}})
    write_bulk(link, (Action("index", key, {"id": key}) for key in KEYS))
    link.request("POST", "_refresh")
    return address


@pytest.fixture(scope="module")
def scratch(cluster_address):
    body = {"settings": {"number_of_replicas": 0}}
    body["mappings"] = {"dynamic": False, "properties": {"n": {"type": "integer"}}}
    connect(address := cluster_address()).request("PUT", "", body)
    return address


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_PAUSE", 0.001)
    monkeypatch.setattr(retries, "_LONGEST_PAUSE", 0.002)
    monkeypatch.delenv(AUTH, raising=False)


@pytest.fixture
def proxy(cluster):
    with proxy_to(cluster) as started:
        yield started


@pytest.fixture
def unheard():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


@pytest.fixture
def authority(monkeypatch):
    (made := trustme.CA()).cert_pem.write_to_path("authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
    return made


def test_documents_are_scanned_and_fetched(filled, monkeypatch):
    monkeypatch.setattr(connection, "_PAGE_SIZE", 5)
    link = connect(filled)
    assert [hit["_id"] for hit in link.scan({})] == KEYS
    *found, missing = link.get_many([*KEYS, "../none"], ["id"])
    assert ([one["_source"]["id"] for one in found], missing) == (KEYS, None)
    assert [*map(keys, link.search_many([ALL, ALL | {"size": 1}]))] == [KEYS, KEYS[:1]]


def test_a_missing_index_and_a_conflict_have_their_own_errors(filled, cluster_address):
    link = connect(address := cluster_address())
    for read in (
        link.search,
        lambda body: link.search_many([body]),
        lambda _: link.get_many("a", []),
    ):
        with pytest.raises(NotFoundError) as error:
            read({})
        assert str(error.value) == f"There is no index at {address}."
    with pytest.raises(ConflictError):
        connect(filled).request("PUT", "_create/00", {})


def test_a_closed_index_is_named(filled, proxy):
    proxy.faults = [
        replying(400, {"error": {"type": "index_closed_exception", "reason": "closed"}})
    ]
    with pytest.raises(SearchlabError, match="is closed; open it first"):
        connect(proxy.before(filled)).search(ALL)


def test_tls_and_a_password(cluster, filled, authority, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    with proxy_to(cluster, authority.issue_cert("127.0.0.1"), SECRET) as proxy:
        with pytest.raises(SearchlabError, match=f"needs credentials; set {AUTH}"):
            connect(proxy.before(filled)).search(ALL)
        monkeypatch.setenv(AUTH, "ann:hunter2")
        with pytest.raises(SearchlabError, match=f"does not accept {AUTH}.$"):
            connect(proxy.before(filled)).search(ALL)
        monkeypatch.setenv(AUTH, SECRET + "\r\n")
        link = connect(proxy.before(filled))
        assert keys(link.search(ALL)) == KEYS
        proxy.faults = [replying(403, {"error": {"type": "security_exception", "reason": "no"}})]
        with pytest.raises(SearchlabError, match="does not allow this"):
            link.search(ALL)
        kept = pickle.dumps(link)
        assert keys(pickle.loads(kept).search(ALL)) == KEYS
    for secret in "ann:", proxy.authorization.split()[1]:
        assert secret not in caplog.text
        assert secret.encode() not in kept
    assert not [record for record in caplog.records if record.name.startswith("opensearch")]


@pytest.mark.parametrize("fault", ["authority", "name"])
def test_no_request_is_sent_under_a_wrong_certificate(cluster, filled, authority, fault):
    issuer, name = (trustme.CA(), "127.0.0.1") if fault == "authority" else (authority, "a.test")
    with proxy_to(cluster, issuer.issue_cert(name)) as proxy:
        with pytest.raises(SearchlabError, match=r"certificate .* is not trusted"):
            connect(proxy.before(filled)).search(ALL)
        assert not proxy.requests


def test_the_wrong_scheme_is_named(cluster, filled, authority):
    with pytest.raises(SearchlabError, match=r"only opensearch\+http://"):
        connect(filled.replace("http", "https")).search(ALL)
    with proxy_to(cluster, authority.issue_cert("127.0.0.1")) as proxy:
        link = connect(proxy.before(filled).replace("https", "http"))
        with pytest.raises(SearchlabError, match=r"only opensearch\+https://"):
            link.search(ALL)


def test_a_password_never_leaves_the_machine_unencrypted(monkeypatch):
    """Making a connection sends nothing."""
    monkeypatch.setenv(AUTH, SECRET)
    assert connect("opensearch+http://localhost,[::1],127.0.0.1/docs").has_credentials
    with pytest.raises(SearchlabError, match="would travel unencrypted"):
        connect("opensearch+http://localhost,search.invalid/docs")
    monkeypatch.setenv(AUTH, "hunter2")
    with pytest.raises(SearchlabError, match=f"^{AUTH} must have the form user:password.$"):
        connect("opensearch+http://localhost/docs")


def test_a_redirect_is_not_followed(cluster, filled, proxy):
    with proxy_to(cluster) as other:
        proxy.faults = [replying(307, location=f"http://{other}/")]
        with pytest.raises(SearchlabError, match="redirects"):
            connect(proxy.before(filled)).search(ALL)
        assert not other.requests


@pytest.mark.parametrize(
    "reply", [(200, b"<html>"), (404, b"<html>"), (200, []), (200, {"a": 1}), (500, b"")], ids=str
)
def test_another_kind_of_server_is_named(filled, proxy, reply):
    link = connect(proxy.before(filled))
    proxy.faults = [replying(*reply)] * 3
    for call in (
        lambda: link.search(ALL),
        lambda: link.get_many(KEYS, []),
        lambda: write_bulk(link, [Action("delete", "a")]),
    ):
        with pytest.raises(SearchlabError, match="does not reply as OpenSearch"):
            call()


@pytest.mark.parametrize("reply", [(200, {"status": "ok"}), (404, {"detail": "None"})], ids=str)
@pytest.mark.parametrize("line", [["info"], ["index", SAMPLE / "corpus.jsonl"], ["embed"]])
def test_a_command_says_that_it_met_another_json_server(command, proxy, reply, line):
    proxy.faults = [replying(*reply)] * 99
    said = command(line[0], proxy.before("docs"), *line[1:], status=1).stderr
    assert "does not reply as OpenSearch" in said


def test_a_dead_address_is_not_waited_for(unheard, monkeypatch):
    monkeypatch.delattr(retries, "sleep")
    with pytest.raises(SearchlabError, match=f"^Cannot use .*: nothing answers at {unheard}.$"):
        connect(f"opensearch+http://{unheard}/docs").search(ALL)


def test_a_failed_node_is_passed_over(cluster, filled, proxy, unheard):
    proxy.faults = [losing_the_reply]
    link = connect(filled.replace(cluster, f"{proxy},{unheard},{cluster}"))
    assert [keys(link.search(ALL)) for _ in range(9)] == [KEYS] * 9
    assert len(proxy.requests) == 1


def test_a_silent_node_is_an_error(filled, proxy, monkeypatch):
    monkeypatch.setattr(connection, "REPLY_SECONDS", 0.05)
    proxy.faults = [hanging]
    with pytest.raises(SearchlabError, match="gave no reply in time"):
        connect(proxy.before(filled)).search(ALL)


def test_sending_may_take_longer_than_connecting(filled, proxy, monkeypatch):
    monkeypatch.setattr(nodes, "_CONNECT_SECONDS", 0.2)
    proxy.reading_delay, proxy.faults = 0.5, [replying(200, {"is_read": True})]
    assert connect(proxy.before(filled)).request("POST", "_bulk", bytes(32 << 20))["is_read"]


def lose_a_shard(reply):
    failure = {"reason": {"type": "node_not_connected_exception", "reason": "n1 has left"}}
    reply["_shards"] |= {"successful": 1, "failed": 1, "failures": [failure]}
    reply["hits"]["hits"].pop()


PASSING = {
    "overload": replying(429, {"error": REJECTED}),
    "gateway": replying(503, b"<html>"),
    "lost": losing_the_reply,
    "cut": cutting_the_reply,
    "failed shard": altering(lose_a_shard),
    "unassigned shard": altering(lambda reply: reply["_shards"].update(successful=1)),
}


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried_for_a_time(filled, proxy, fault, monkeypatch):
    (link := connect(proxy.before(filled))).search(ALL)
    proxy.faults = [PASSING[fault]] * 3
    assert keys(link.search(ALL)) == KEYS
    assert len(proxy.requests) == 5
    monkeypatch.setattr(retries, "PATIENCE_SECONDS", 0.01)
    proxy.faults = [PASSING[fault]] * 1000
    with pytest.raises(SearchlabError, match=r"^Cannot use"):
        link.search(ALL)


def test_a_search_that_fails_on_one_shard_is_an_error(filled):
    script = "if (doc['id'].value == '07') { throw new IllegalStateException('no 07') } return true"
    body = {"query": {"bool": {"filter": {"script": {"script": script}}}}}
    with pytest.raises(SearchlabError, match="no 07"):
        connect(filled).search(body, filter_path="hits.hits._id")
    with pytest.raises(SearchlabError, match="no 07"):
        connect(filled).search_many([ALL, body], filter_path="hits.hits._id")


def test_a_search_that_is_cut_short_is_an_error(filled, proxy):
    with pytest.raises(SearchlabError, match="cut a search short"):
        connect(filled).search(ALL | {"terminate_after": 1})
    proxy.faults = [altering(lambda reply: reply.update(timed_out=True))]
    with pytest.raises(SearchlabError, match="cut a search short"):
        connect(proxy.before(filled)).search(ALL)


def test_a_search_that_only_stops_counting_is_whole(filled):
    body = {"size": 0, "track_total_hits": False, "aggs": {"all": {"filter": {"match_all": {}}}}}
    assert connect(filled).search(body)["aggregations"]["all"]["doc_count"] > 1


def test_half_a_surrogate_pair_does_not_spoil_a_reply(scratch):
    write_bulk(link := connect(scratch), [Action("index", "half", rb'{"text": "\ud83d \u00e9"}')])
    assert link.get_many(["half"], ["text"])[0]["_source"] == {"text": "? é"}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_has_its_own_socket(filled, proxy):
    (link := connect(proxy.before(filled))).search(ALL)
    if not (child := os.fork()):
        try:
            link.search(ALL)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert keys(link.search(ALL)) == KEYS
    assert (len(proxy.requests), len(proxy.clients)) == (3, 2)


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['opensearchpy'] = None; import searchlab.commands.main as m"
    ended = python(f"{code}; m.main()", "info", "opensearch+http://127.0.0.1/docs")
    assert ended.stderr.count("\n") == 1
    assert "pip install '.[cluster]'" in ended.stderr


def rejecting_the_first_item(request):
    status, body = request.forward(request.body.split(b"\n", 2)[2])
    items = [{"index": {"status": 429, "error": REJECTED}}, *json.loads(body)["items"]]
    request.reply(status, {"items": items})


def test_a_bulk_write_outlasts_overload_and_lost_replies(scratch, proxy):
    link = connect(proxy.before(scratch))
    write_bulk(link, [Action("index", "gone", {})])
    proxy.faults = [PASSING["overload"], losing_the_reply, rejecting_the_first_item]
    actions = [*(Action("index", key, {"n": int(key)}) for key in KEYS), Action("delete", "gone")]
    assert write_bulk(link, actions) == []
    assert proxy.requests[-1].body == b'{"index":{"_id":"00"}}\n{"n":0}\n'
    *found, gone = link.get_many([*KEYS, "gone"], ["n"])
    assert ([one["_source"]["n"] for one in found], gone) == ([*range(25)], None)


def test_actions_on_one_key_keep_their_order(scratch, proxy, monkeypatch):
    monkeypatch.setattr(bulk, "BATCH_BYTES", 100)
    proxy.faults = [rejecting_the_first_item, PASSING["overload"]]
    actions = [Action("index", key, {"n": n}) for n in range(3) for key in "ab"]
    write_bulk(link := connect(proxy.before(scratch)), actions)
    assert max(len(request.body) for request in proxy.requests) <= 100
    assert [one["_source"] for one in link.get_many("ab", ["n"])] == [{"n": 2}] * 2


def test_missed_updates_are_returned_and_a_refused_document_is_named(scratch):
    write_bulk(link := connect(scratch), [Action("index", key, {"n": 1}) for key in "xy"])
    x, y = ((one["_seq_no"], one["_primary_term"]) for one in link.get_many("xy", []))
    change = {"doc": {"n": 2}}
    updates = [("x", change, x), ("y", change, (y[0] + 1, y[1])), ("z", change)]
    assert write_bulk(link, (Action("update", *update) for update in updates)) == ["y", "z"]
    with pytest.raises(SearchlabError, match=r"refused the document bad: .*many"):
        write_bulk(link, [Action("index", "good", {}), Action("index", "bad", {"n": "many"})])


@pytest.mark.usefixtures("_hearing_ctrl_c")
def test_ctrl_c_ends_a_write_to_a_node_that_hangs(scratch, proxy):
    proxy.faults = [hanging]
    code = (
        "from searchlab.cluster.client import address, bulk; bulk._PARTING_SECONDS = 0.1;"
        f"link = bulk.Connection(address.parse_address({proxy.before(scratch)!r}));"
        "bulk.write_bulk(link, [bulk.Action('delete', 'a')])"
    )
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as writer:
        while not proxy.requests and writer.poll() is None:
            time.sleep(0.01)
        writer.send_signal(signal.SIGINT)
        assert writer.wait(60) == -signal.SIGINT
