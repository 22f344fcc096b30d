"""`embed` on a cluster gives the vectors that it gives a local index, and only the right ones."""

import shutil
import socket
from dataclasses import replace

import pytest
from ray_isolation import relay, run_isolated
from support import SAMPLE, read_jsonl

import searchlab
from searchlab import Index, SearchlabError
from searchlab.cluster.client.address import parse_address
from searchlab.cluster.vectors.vector_fields import PREFIX
from searchlab.cluster.vectors.vector_store import ClusterVectorStore
from searchlab.encoders import shard_job
from searchlab.jobs import weigh_vectors

ROWS = [
    {"id": f"d{place:02}", "title": row["title"], "text": row["text"][:400]}
    for place, row in enumerate(read_jsonl(SAMPLE / "corpus.jsonl")[:30])
]


@pytest.fixture
def remote(empty_address):
    index = Index(empty_address)
    index.update(ROWS)
    return index


def assert_as_local(remote, model, rows=ROWS, **options):
    local = Index("local")
    local.update(rows)
    local.embed(model, precision="fp32", **options)
    found, expected = (
        {hit.id: hit.score for hit in index.search("lost laptop", 99, f"dense:{model}")}
        for index in (remote, local)
    )
    assert found == pytest.approx(expected, abs=2e-3)
    assert local.info().vectors[-1] in remote.info().vectors
    shutil.rmtree(local.path)


def vector_fields_of(index):
    hits = index._reader.connection.scan({})
    fields = (field for hit in hits for field in hit["_source"].items())
    return {name for name, value in fields if name.startswith(PREFIX) and value}


def killed_halfway(index, *model, **options):
    """It has only its periodic commits, of which it makes many."""

    def progress(activity, done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shard_job, "SHARD_SECONDS", 0)
        patch.setattr(shard_job, "GROUP_CHARACTERS", 3000)
        patch.setattr(shard_job, "_MOST_GROWTH", 1)
        patch.setattr(shard_job.ShardJob, "_stop", lambda _: None)
        with pytest.raises(KeyboardInterrupt):
            index.embed(*model, progress=progress, **options)


def test_a_killed_run_carries_on(remote, tiny):
    killed_halfway(remote, tiny)
    missing = remote.info().vectors[0].missing
    assert 0 < missing < len(ROWS)
    assert remote.embed().documents == missing
    assert remote.embed().documents == 0
    assert_as_local(remote, tiny)


def test_a_document_that_changes_or_goes_meanwhile_gets_no_vectors(remote, tiny, monkeypatch):
    changed = ROWS[0] | {"text": "a lost laptop"}
    find = ClusterVectorStore.find_vectors

    def interfering(store, hashes):
        monkeypatch.setattr(ClusterVectorStore, "find_vectors", find)
        remote.update([changed])
        remote.delete("d01")
        return find(store, hashes)

    monkeypatch.setattr(ClusterVectorStore, "find_vectors", interfering)
    remote.embed(tiny)
    assert (remote.info().documents, remote.info().vectors[0].missing) == (len(ROWS) - 1, 1)
    remote.update()
    assert_as_local(remote, tiny, [changed, *ROWS[2:]])


def test_unlike_vectors_replace_the_old_ones_only_when_all_are_made(remote, tiny):
    remote.embed(tiny)
    old = vector_fields_of(remote)
    with pytest.raises(SearchlabError, match="add `replace=True`"):
        remote.embed(truncate=True)
    killed_halfway(remote, truncate=True, replace=True)
    assert_as_local(remote, tiny)
    assert remote.embed(replace=True).documents < len(ROWS)
    assert_as_local(remote, tiny, truncate=True)
    [new] = vector_fields_of(remote)
    assert new not in old


def test_several_models_keep_their_order(remote, tiny, tmp_path):
    other = shutil.copytree(tiny, tmp_path / "other")
    remote.embed(tiny)
    remote.embed(other, truncate=True)
    remote.embed(tiny, fast=True, replace=True)
    assert [(one.model, one.fast) for one in remote.info().vectors] == [
        (str(tiny), True),
        (str(other), False),
    ]
    moved = other.rename(tmp_path / "moved")
    assert remote.embed(moved).documents == 0
    assert_as_local(remote, moved, truncate=True)


def test_known_vectors_are_not_made_again(remote, tiny, monkeypatch):
    searchlab.encode(ROWS, output="made", model=tiny, passages=True)
    assert remote.embed(vectors_from="made").tokens == 0
    copies = [row | {"id": f"copy of {row['id']}"} for row in ROWS]
    remote.update(copies)
    monkeypatch.setattr("searchlab.cluster.vectors.vector_store._PAGE", 4)
    report = remote.embed()
    assert (report.documents, report.tokens) == (len(ROWS), 0)
    assert_as_local(remote, tiny, ROWS + copies)


def test_the_weight_is_measured_again_once_many_documents_are_new(remote, tiny, monkeypatch):
    weights = [0.5, 0.7]
    monkeypatch.setattr(weigh_vectors, "measured_weight", lambda *_: weights.pop(0))
    for changed, weight in [(0, 0.5), (2, 0.5), (4, 0.7), (5, 0.7)]:
        remote.update([row | {"text": "new"} for row in ROWS[:changed]] or ROWS)
        remote.embed(tiny)
        assert remote.info().vectors[0].weight == weight


@pytest.mark.usefixtures("earned_weights")
def test_a_model_with_random_weights_earns_little(remote, tiny):
    remote.embed(tiny)
    assert_as_local(remote, tiny)


def test_another_machine_fetches_the_models_revision(remote, tiny, monkeypatch):
    remote.embed(tiny)
    expected = remote.search("lost laptop", ranker="dense")
    with ClusterVectorStore(remote._reader.connection, remote.path).writing() as writer:
        [made] = writer.vector_sets()
        settings = replace(made.settings, folder="/nowhere/cache", stamp="other", revision="abc")
        writer.update_vector_set(made._replace(model="maker/tiny", settings=settings))
    hub = {("maker/tiny", "abc"): tiny}
    monkeypatch.setattr("searchlab.ranking.vector_models.fetch_model", lambda *key, **_: hub[key])
    found = remote.search("lost laptop", ranker="dense")
    assert [(hit.id, hit.score) for hit in found] == [(hit.id, hit.score) for hit in expected]
    remote.update([{"id": "new", "text": "a new laptop"}])
    assert remote.embed().documents == 1


def test_what_needs_a_folder_is_refused_and_so_is_a_second_run(remote, tiny):
    for options in ({"train": "static"}, {"picture_model": tiny}):
        with pytest.raises(SearchlabError, match="works only on a local index"):
            remote.embed(**options)
    running = ClusterVectorStore(remote._reader.connection, remote.path).sole_embedder()
    with running, pytest.raises(SearchlabError, match="Another process is embedding"):
        remote.embed(tiny)


@pytest.mark.usefixtures("earned_weights")
def test_ray_embeds_for_a_cluster(remote, tiny, cluster):
    host, _, port = cluster.split(",")[0].rpartition(":")
    with socket.create_server("opensearch.sock", family=socket.AF_UNIX) as listener:
        relay(listener, socket.AF_INET, (host, int(port)))
        run_isolated("ray_embed.py", parse_address(remote.name).index, tiny)
    assert_as_local(Index(remote.name), tiny)
