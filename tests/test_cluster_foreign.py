"""An index that searchlab did not make. The oracle is the same search through opensearch-py."""

import json
import pickle
import random
from pathlib import Path

import pytest
from cluster_proxy import proxy_to
from support import ROOT, build, client_of, ids, read_jsonl, saved

from searchlab import Index, SearchlabError, UnknownIdError, UsageError

opensearchpy = pytest.importorskip("opensearchpy")

SAMPLE = ROOT / "corpora/sample"
FIELDS = {"text_fields": ["text"], "title_field": "title"}
FLAGS = "--text-field", "text", "--title-field", "title"
ENGLISH = {"type": "text", "analyzer": "english"}
WORDS = "laptop lost on the train"
READS = {("GET", "_mapping"), ("GET", "_settings"), ("POST", "_search"), ("POST", "_msearch")}
IN_TEXT = {"match": {"text": "{{query}}"}}
RECENT = {"range": {"year": {"gte": 2025}}}
RESCORE = {
    "window_size": 3,
    "query": {"query_weight": 0.5, "rescore_query": {"match": {"title": "{{query}}"}}},
}


def name_of(address):
    return address.rpartition("/")[2]


@pytest.fixture(scope="module")
def client(cluster):
    with opensearchpy.OpenSearch(cluster.split(",")) as client:
        yield client


@pytest.fixture(scope="module")
def make(client, cluster_address):
    def make(documents, mappings=None, aliases=(), **settings):
        name = name_of(address := cluster_address())
        settings = {"number_of_shards": 2, "number_of_replicas": 0} | settings
        aliases = {name_of(alias): {} for alias in aliases}
        body = {"settings": settings, "mappings": mappings or {}, "aliases": aliases}
        client.indices.create(index=name, body=body)
        opensearchpy.helpers.bulk(client, documents, index=name, refresh=True)
        return address

    return make


@pytest.fixture(scope="module")
def theirs(make):
    records = read_jsonl(SAMPLE / "corpus.jsonl")
    documents = [record | record.pop("metadata", {}) for record in records]
    return make(documents, {"properties": {"title": ENGLISH, "text": ENGLISH}})


@pytest.fixture(scope="module")
def odd(make):
    properties = {
        "name": {"type": "text", "copy_to": "all", "fields": {"stemmed": ENGLISH}},
        "all": {"type": "text"},
        "heading": {"type": "alias", "path": "name"},
        "comments": {"type": "nested", "properties": {"body": {"type": "text"}}},
        "kept": {"type": "text", "store": True},
        "hidden": {"type": "text"},
        "flat": {"type": "text", "similarity": "boolean"},
        "page": {"properties": {"body": {"type": "text", "copy_to": "all"}}},
        "blob": {"type": "binary"},
    }
    documents = [
        {"_id": "a", "name": "Owls", "page": {"body": ["barn owl", None, 7], "lang": "en"}},
        {"_id": "b", "name": None, "page.body": "Café owl", "vector": [0.5] * 64, "blob": "AAAA"},
        {"_id": "c", "page": [{"body": "snowy owl"}, {"body": "tundra"}], "long": "x" * 3000},
        {"_id": "d", "comments": [{"body": "heron", "by": "x"}, {"body": "owl"}], "_routing": "r"},
        {"_id": "e", "name": "Heron", "kept": "stored owl", "hidden": "owl"},
    ]
    for number, document in enumerate(documents, 1):
        document |= {"sku": f"SKU-{number}", "serial": number}
    mappings = {"_source": {"excludes": ["kept", "hidden"]}, "properties": properties}
    return make(documents, mappings)


def by_hand(client, address, template, words, k=100):
    body = json.loads(json.dumps(template).replace("{{query}}", words)) | {"size": k}
    hits = client.search(index=name_of(address), body=body)["hits"]["hits"]
    return {hit["_id"]: pytest.approx(hit["_score"], rel=1e-5) for hit in hits}


def scored(hits):
    return {hit.id: hit.score for hit in hits}


def test_match_is_the_clusters_own_query_and_the_default(client, theirs):
    index = Index(theirs, **FIELDS)
    plain = {"query": {"multi_match": {"query": "{{query}}", "fields": ["title", "text"]}}}
    expected, hits = by_hand(client, theirs, plain, WORDS), index.search(WORDS, 100)
    assert list(scored(hits).items()) == list(expected.items())
    assert index.default_ranker() == "match"
    assert hits[0].highlights
    assert hits[0].metadata.keys() == {"team", "year"}
    with_template = pickle.loads(pickle.dumps(Index(theirs, query_template=IN_TEXT, **FIELDS)))
    assert scored(with_template.search(WORDS, 100, "bm25")) == expected
    assert scored(with_template.search(WORDS, 100)) != expected


@pytest.mark.parametrize(
    "template",
    [
        {"query": {"bool": {"must": IN_TEXT, "filter": RECENT}}},
        {"query": IN_TEXT, "post_filter": RECENT},
        {"query": IN_TEXT, "min_score": 1.2},
        {"query": IN_TEXT, "rescore": RESCORE},
        {"query": IN_TEXT, "collapse": {"field": "team.keyword"}},
        {"query": {"function_score": {"query": IN_TEXT, "field_value_factor": {"field": "year"}}}},
        {"query": {"multi_match": {"query": "{{query}}", "tie_breaker": 0.3, "fields": ["t*^2"]}}},
        {"query": IN_TEXT, "sort": ["_score", {"year": "desc"}], "track_scores": True},
    ],
    ids=lambda template: str(template)[-40:],
)
def test_a_template_ranks_scores_and_limits_reranking(client, theirs, template, tiny_default):
    index = Index(theirs, query_template=template, **FIELDS)
    expected, hits = by_hand(client, theirs, template, WORDS), index.search(WORDS, 100)
    assert list(scored(hits).items()) == list(expected.items())
    assert len(hits) > 3
    assert set(ids(index.search(WORDS, 100, "rerank"))) == expected.keys()
    as_second_stage = scored(index.search(WORDS, 100, "bm25 > match"))
    assert {key: as_second_stage[key] for key in expected} == expected
    for hit in index.search(WORDS, 8, explain=True):
        assert sum(part.share for part in hit.explanation.parts) == pytest.approx(hit.score, 1e-4)
        assert all(":" in part.name and not part.note for part in hit.explanation.parts)


@pytest.mark.parametrize(
    "query",
    [
        {"query_string": {"query": "{{query}}", "fields": ["page.body"]}},
        {"query_string": {"query": "page.body:({{query}})"}},
        {"simple_query_string": {"query": "{{query}}", "fields": ["page.body"]}},
        {
            "simple_query_string": {
                "query": "{{query}}",
                "fields": ["page.body"],
                "flags": "NOT|AND",
            }
        },
    ],
    ids=["query_string", "in brackets", "simple", "no escapes"],
)
def test_words_are_never_syntax(odd, query):
    pieces = ["owl", "barn", "snowy", "tun", " ", " ", " AND ", " OR ", " NOT ", "&&", "||", " TO "]
    pieces += ["name:heron", " >", " <", *'+-=!(){}[]^"~*?:\\/\t', "\\u00", "{{query}}"]
    draw = random.Random(0)
    texts = ["".join(draw.choices(pieces, k=draw.randint(1, 8))) for _ in range(150)]
    index = Index(odd, text_fields="page.body", query_template=query)
    found, expected = index.search_many(texts, 5), index.search_many(texts, 5, "bm25")
    assert sum(bool(ranking.ids) for ranking in expected) > 20
    for text, ours, plain in zip(texts, found, expected, strict=True):
        assert set(ours.ids) == set(plain.ids), text


def test_words_are_no_wildcards(odd):
    template = {"wildcard": {"sku.keyword": "{{query}}*"}}
    index = Index(odd, text_fields="name", query_template=template)
    assert [len(index.search(words)) for words in ("SKU", "S?U", "S*U")] == [5, 0, 0]


def test_fields_are_read_however_a_document_holds_them(odd):
    texts = ["page.body", "comments.body", "kept", "serial"]
    index = Index(odd, text_fields=texts, title_field="heading")
    assert sorted(ids(index.search("owl"))) == list("abcde")
    documents = list(map(index.document, "abcde"))
    assert [(one.title, one.text.split("\n\n")) for one in documents] == [
        ("Owls", ["barn owl", "7", "1"]),
        ("", ["Café owl", "2"]),
        ("", ["snowy owl", "tundra", "3"]),
        ("", ["heron", "owl", "4"]),
        ("Heron", ["stored owl", "5"]),
    ]
    assert [one.metadata for one in documents[:4]] == [
        {"page": {"lang": "en"}, "sku": "SKU-1"},
        {"sku": "SKU-2"},
        {"sku": "SKU-3"},
        {"comments": [{"by": "x"}], "sku": "SKU-4"},
    ]
    assert ids(index.search('"café owl"')) == ["b"]
    assert ids(index.search("owl AND title:heron", syntax=True)) == ["e"]
    assert Index(odd, text_fields="all", title_field="name").document("a").text == "barn owl\n\n7"
    assert [hit.snippet for hit in Index(odd, text_fields="name.stemmed").search("owl")] == ["Owls"]


@pytest.mark.parametrize(("field", "key"), [("sku", "SKU-3"), ("serial", "3")])
def test_a_field_can_be_the_id(odd, field, key):
    index = Index(odd, text_fields="page.body", id_field=field)
    assert ids(index.search("tundra")) == [key]
    assert index.document(key).text.startswith("snowy")
    for absent in ("c", "03", "9" * 19):
        with pytest.raises(UnknownIdError):
            index.document(absent)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "its text fields are all, comments.body, .*page.body"),
        ({"title_field": "name"}, "needs `text_fields"),
        ({"text_fields": ["nmae"]}, "has no field 'nmae'; its text fields are"),
        ({"text_fields": ["name"], "title_field": "Name"}, "has no field 'Name'"),
        ({"text_fields": ["page"]}, "has the type object"),
        ({"text_fields": ["hidden"]}, "cannot be read"),
        ({"text_fields": ["name"], "id_field": "flat"}, "cannot be the id"),
    ],
)
def test_unusable_fields_are_refused(odd, options, cause):
    with pytest.raises(UsageError, match=cause):
        Index.open(odd, **options)


def test_what_cannot_work_is_refused(theirs, odd, tiny_default):
    index = Index(theirs, **FIELDS)
    for spec in "tfidf", "bm25(k1=2)", "bm25(feedback=5)", "dense", "hybrid", "match + dense":
        with pytest.raises(UsageError, match="did not make; use match"):
            index.search(WORDS, ranker=spec)
    unchecked = "match > hybrid(proximity=0,feedback=0)"
    for request in {"like": "hotels"}, {"query": "lap*", "syntax": True}, {"ranker": unchecked}:
        with pytest.raises(UsageError, match="did not make"):
            index.search(**request)
    with pytest.raises(UsageError, match="does not score these fields by BM25"):
        Index(odd, text_fields="flat").search("owl", ranker="bm25")
    assert index.suggest("laptpo") is index.notice("laptpo") is None
    assert index.notice("?").cause == "no_words"


def test_the_options_and_match_are_refused_on_our_own_indexes(cluster_address):
    (remote := Index(cluster_address())).update([{"id": "a", "text": "owl"}], shards=1, replicas=0)
    for ours in build({"a": "owl"}), remote:
        with pytest.raises(UsageError, match="that searchlab did not make"):
            Index.open(ours.name, **FIELDS)
        with pytest.raises(UsageError, match="that searchlab did not make"):
            ours.search("owl", ranker="match")


def test_a_repeated_id_shows_the_document_that_matched(make, cluster_address, caplog):
    alias = cluster_address()
    old = [{"_id": str(number), "text": f"owl owl old{number}"} for number in range(6)]
    make(old, aliases=[alias])
    make([{"_id": str(number), "text": "owl owl heron"} for number in range(3)], aliases=[alias])
    index = Index(alias, text_fields="text")
    assert [hit.snippet for hit in index.search("old1")] == ["owl owl old1"]
    assert {hit.snippet for hit in index.search("heron")} == {"owl owl heron"}
    assert not caplog.records
    assert sorted(ids(index.search("owl", 6))) == list("012345")
    assert "share an id" in caplog.text


def test_a_small_result_window_limits_the_depth(make):
    documents = [{"_id": str(number), "text": "owl " * number} for number in range(1, 31)]
    index = Index(make(documents, max_result_window=12), text_fields="text")
    assert len(index.search("owl", 12)) == 12
    with pytest.raises(UsageError, match="at most 12 hits"):
        index.search("owl", 13)
    judged = {"q": {str(number): 1 for number in range(1, 31)}}
    comparison = index.compare({"q": "owl"}, judged, ["match"])
    assert "not in the index" not in {loss.reason for loss in comparison.rankers[0].losses}
    assert any("gives 12 hits" in caveat for caveat in comparison.caveats)


def test_compare_makes_a_few_requests_for_each_query(cluster, theirs, tiny_default):
    template = {"query": IN_TEXT, "post_filter": RECENT}
    with proxy_to(cluster) as proxy:
        comparison = Index(proxy.before(theirs), query_template=template, **FIELDS).compare(SAMPLE)
    baseline, reranked = comparison.rankers
    assert (baseline.ranker, reranked.ranker, comparison.full_embed) == ("match", "rerank", None)
    assert baseline.lost["not matched by the index's own query"] > 0
    assert baseline.lost["no word shared with the query"] == 0
    assert baseline.settings["index"]["query_template"] == template
    assert baseline.settings["index"]["name"] == proxy.before(theirs)
    assert "unmatched" in comparison.as_text()
    assert len(proxy.requests) < 5 * comparison.queries


def test_every_command_only_reads(cluster, client, theirs, command, tiny_default, tiny_cross):
    def state():
        name = name_of(theirs)
        stats = client.indices.stats(index=name, metric="docs,indexing")["_all"]["primaries"]
        related = client.indices.get(index=f"*{name}", expand_wildcards="all")
        return stats["docs"], stats["indexing"]["index_total"], related

    def allow_only_reads(request):
        asked.add(kind := (request.command, request.path.split("?")[0].rpartition("/")[2]))
        request.reply(*request.forward() if kind in READS else (403, b""))

    asked = set()
    before, template = state(), saved(json.dumps(IN_TEXT), "mine.json")
    with proxy_to(cluster) as proxy:
        proxy.faults = [allow_only_reads] * 100_000
        address, flags = proxy.before(theirs), (*FLAGS, "--query-template", template)
        for second in "dense", "maxsim", f"cross:{tiny_cross}":
            shown = command("search", address, WORDS, *flags, "--rerank", second, "--explain")
            assert f"match > {second[:5]}" in shown.stdout
        assert command("search", address, WORDS, *flags, "--passages", 2).stdout
        assert " Q0 " in command("run", address, SAMPLE / "queries.jsonl", *flags).stdout
        command("run", address, SAMPLE / "queries.jsonl", *flags, "-o", template, status=2)
        command("judgments", address, *flags, "--add", SAMPLE / "queries.jsonl")
        assert "Hotel limits" in command("show", address, "hotels", *flags).stdout
        assert "121" in command("info", address, *flags).stdout
        command("compare", address, SAMPLE, *flags, "--ranker", "bm25", "--report", "page.html")
        assert "Hotel limits" in Path("page.html").read_text()
        settings = json.loads(command("mcp", address, *flags, "--show-config").stdout)
        expected = ["mcp", address, *flags[:-1], str(Path(template).absolute())]
        assert settings["mcpServers"]["searchlab"]["args"] == expected
        server = client_of(Index(address, **FIELDS))
        assert server.get("/api/info").json()["rankers"] == ["match", "rerank"]
        [hit] = server.get("/api/search", params={"q": WORDS, "k": 1, "rerank": "dense"}).json()
        assert server.get("/api/document", params={"id": hit["id"], "q": WORDS}).is_success
        assert server.get("/api/judging/next").is_success
        index = Index(address, **FIELDS)
        index.warm_up()
        for write in (
            lambda: index.update([{"id": "a", "text": "owl"}]),
            lambda: index.delete("hotels"),
            lambda: index.set_default_ranker("rerank"),
            index.compact,
            index.embed,
        ):
            with pytest.raises(SearchlabError, match="did not make"):
                write()
    assert asked == READS
    assert state() == before


@pytest.mark.parametrize("page", [1, 7])
def test_iterating_gives_each_document_of_each_shard_once(theirs, odd, monkeypatch, page):
    monkeypatch.setattr("searchlab.search.listing._PAGE", page)
    address, fields, count = (theirs, FIELDS, 121) if page > 1 else (odd, {"text_fields": "all"}, 5)
    documents = list(index := Index(address, **fields))
    assert len(documents) == len({*ids(documents)}) == count
    assert documents[-1] == index.document(documents[-1].id)
