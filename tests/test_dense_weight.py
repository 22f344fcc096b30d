"""The weight that a model earns on an index, and that `rerank` and `hybrid` give its vectors."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from threading import get_ident

import pytest
from support import SAMPLE, read_jsonl, saved, scores

import searchlab
from searchlab import Index
from searchlab.jobs import weigh_vectors
from searchlab.ranking import dense_weight
from searchlab.ranking.known_items import Sharpness
from searchlab.ranking.vector_models import VectorModel

pytestmark = pytest.mark.usefixtures("earned_weights")

ROWS = [row | {"text": row["text"][:200]} for row in read_jsonl(SAMPLE / "corpus.jsonl")]


def indexed(rows=ROWS, name="index"):
    index = Index(name)
    index.update(rows)
    return index


def weight(index):
    return index.info().vectors[0].weight


def fusion(index, spec, query="lost laptop"):
    """As `--explain` spells it."""
    parts = index.search(query, 1, spec, explain=True)[0].explanation.parts
    return next(part.name for part in parts if "dense" in part.name)


def measuring(monkeypatch, *weights):
    """`embed` measures these in turn, and fails if it asks for more."""
    left = list(weights)
    monkeypatch.setattr(weigh_vectors, "measured_weight", lambda *_: left.pop(0))
    return left


def loss(index, model):
    """Of `rerank` against `tfidf`, on the sample's queries."""
    rankers = index.compare(SAMPLE, rankers=["tfidf", f"rerank:{model}"]).rankers
    return rankers[0].metrics["nDCG@10"] - rankers[1].metrics["nDCG@10"]


def test_a_model_with_random_weights_does_no_harm(tiny):
    index = indexed(SAMPLE / "corpus.jsonl")
    index.embed(tiny, truncate=True)
    assert weight(index) < 0.1
    assert loss(index, tiny) <= 0.005


@pytest.mark.parametrize(
    ("kind", "options"), [("retriever", {"arch": "static", "steps": 0}), ("word2vec", {"steps": 2})]
)
def test_nor_does_one_that_learnt_only_the_sample(kind, options):
    index = indexed(SAMPLE / "corpus.jsonl")
    searchlab.train(kind, index.path, output="model", **options)
    on_demand = fusion(index, "rerank:./model")
    index.embed("./model")
    assert on_demand == fusion(index, "rerank:./model") == "tfidf + 0.001*dense:./model"
    assert loss(index, "./model") <= 0.005


def test_the_same_text_learnt_twice_is_no_more_text(monkeypatch):
    monkeypatch.setattr(dense_weight, "_legibility", lambda *_: 1)
    size = sum(len(f"{row['title']} {row['text']}") for row in ROWS)
    monkeypatch.setattr(dense_weight, "_BY_TRAINING_BYTES", ((1.3 * size, 0), (1.6 * size, 1)))
    index = indexed()
    searchlab.train("retriever", index.path, output="first", arch="static", steps=0)
    searchlab.train("retriever", index.path, output="second", start_from="./first", steps=0)
    assert fusion(index, "rerank:./second") == "tfidf + 0.001*dense:./second"


def test_more_text_earns_a_retriever_its_weight_but_not_word2vec(monkeypatch):
    monkeypatch.setattr(dense_weight, "_BY_TRAINING_BYTES", ((0, 0), (1000, 1)))
    monkeypatch.setattr(dense_weight, "_earned", lambda *_: 2)  # As if learnt by heart.
    index = indexed()
    searchlab.train("retriever", index.path, output="table", arch="static", steps=0)
    searchlab.train("word2vec", index.path, output="words", steps=2)
    index.embed("./table")
    index.embed("./words")
    assert [vectors.weight for vectors in index.info().vectors] == [1, 0.02]


@pytest.fixture
def table_of(monkeypatch):
    """It trains a retriever whose weight depends only on which documents it learnt."""
    monkeypatch.setattr(dense_weight, "_BY_TRAINING_BYTES", ((0, 1),))
    monkeypatch.setattr(dense_weight, "_MOST_BY_DOCUMENTS", ((0, 2),))
    monkeypatch.setattr(dense_weight, "_legibility", lambda *_: 1)

    def train(rows, output="model", **options):
        data = indexed(rows, f"{output}-data").path
        searchlab.train("retriever", data, output=output, steps=0, **options or {"arch": "static"})
        return f"./{output}"

    return train


@pytest.mark.parametrize(
    ("learnt", "held", "expected"),
    [
        (slice(60), slice(60), 1.5),
        (slice(60), slice(60, 120), 0.05),
        (slice(120), slice(12), 0.2),
        (slice(60), slice(120), 0.9),
    ],
)
def test_a_new_retriever_counts_where_it_was_trained(table_of, learnt, held, expected):
    model = table_of(ROWS[learnt])
    assert fusion(indexed(ROWS[held]), f"rerank:{model}") == f"tfidf + {expected}*dense:{model}"


def test_it_still_knows_its_parents_documents(table_of):
    model = table_of(ROWS[60:], start_from=table_of(ROWS[:60], "parent"))
    assert fusion(indexed(), f"rerank:{model}") == f"tfidf + dense:{model}"
    assert fusion(indexed(ROWS[:12], "few"), f"rerank:{model}") == f"tfidf + 0.2*dense:{model}"


def test_a_retriever_with_no_list_of_documents_has_at_most_1(table_of):
    Path(model := table_of(ROWS), "documents.npy").unlink()
    assert fusion(indexed(), f"rerank:{model}") == f"tfidf + dense:{model}"
    child = table_of(ROWS[:20], "child", start_from=model)
    assert fusion(indexed(), f"rerank:{child}") == f"tfidf + dense:{child}"


def test_a_damaged_list_of_documents_counts_as_none(table_of):
    path = Path(model := table_of(ROWS[:60]), "documents.npy")
    whole = path.read_bytes()
    changes = (b"(60,)", b"(0,) "), (b"(60,)", b"(6,9)"), (b"<u4", b"<04"), (b"}", b"(")
    damaged = [b"", b"PK\3\4", whole[:-9], *(whole.replace(*change, 1) for change in changes)]
    for number, content in enumerate(damaged):
        path.write_bytes(content)
        index = indexed(ROWS[:20], f"index{number}")
        assert fusion(index, f"rerank:{model}") == f"tfidf + dense:{model}"


def test_a_model_that_replaces_another_leaves_none_of_its_documents(table_of, tiny):
    path = Path(table_of(ROWS[:20]), "documents.npy")
    assert path.exists()
    table_of(ROWS[:20], start_from=tiny, replace=True)
    assert not path.exists()


def test_it_counts_less_in_a_large_corpus_and_on_files(table_of, monkeypatch):
    Path("notes").mkdir()
    for number, row in enumerate(ROWS[:40]):
        saved(f"# {row['title']}\n\n{row['text']}", f"notes/{number}.md")
    model = table_of("notes", "of-files")
    assert fusion(indexed("notes", "files"), f"rerank:{model}") == f"tfidf + 0.5*dense:{model}"
    monkeypatch.setattr(dense_weight, "_MOST_BY_DOCUMENTS_LEARNT", ((10, 1.5), (100, 0.5)))
    assert fusion(indexed(), f"rerank:{table_of(ROWS)}") == "tfidf + 0.5*dense:./model"


@pytest.mark.parametrize("title", ["{title}", "", "meeting notes 2024-{number:04}.txt"])
def test_minilm_keeps_its_weight_on_english(hub, title):
    hub("minilm")
    index = indexed(
        row | {"title": title.format(number=number, **row)} for number, row in enumerate(ROWS[:60])
    )
    assert fusion(index, "rerank(depth=3)") == "tfidf + dense"
    index.embed()
    assert weight(index) == 1


def test_long_words_in_long_pieces_cost_no_weight(hub):
    hub("minilm")
    text = "laptop batterychargerwarranty passwordmanagerupdate meetingroomcalendar"
    index = indexed({"id": str(number), "text": f"{text} {number}"} for number in range(5))
    assert fusion(index, "rerank(depth=3)") == "tfidf + dense"


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("图片中显示了一个安装在墙上的燃气表", "中"),
        ("Сообщите охране о потерянном ноутбуке", "охране"),
    ],
)
def test_but_not_on_a_script_that_it_cannot_read_even_before_embed(hub, text, query):
    hub("minilm")
    rows = [{"id": str(number), "text": f"{text} {number}"} for number in range(40)]
    index = indexed([*rows, {"id": "readable", "text": f"{query} lost laptop"}])
    name = fusion(index, "rerank(depth=3)", f"{query} lost laptop")
    assert float(name.removeprefix("tfidf + ").removesuffix("*dense")) < 0.05


@pytest.mark.parametrize(
    ("sharpness", "expected"),
    [
        (Sharpness(0.1, 0.02, 0.4), 0.001),
        (Sharpness(0.28, 0, 0.4), 0.5),
        (Sharpness(0.28, 0.1, 0.4), 1),  # It may be chance.
        (Sharpness(0.5, 0.02, 0.4), 1),
        (Sharpness(0.9, 0.02, 0.4), 2),
        (Sharpness(0.9, 0.4, 0.4), 1),
        (Sharpness(0.9, 0.02, 0.8), 1),  # It only repeats the words.
        (None, 1),
    ],
)
def test_the_weight_leaves_1_only_on_clear_evidence(tiny, monkeypatch, sharpness, expected):
    monkeypatch.setattr(dense_weight, "measure_sharpness", lambda *_: sharpness)
    monkeypatch.setattr(dense_weight, "_legibility", lambda *_: 1)
    monkeypatch.setattr(dense_weight, "_MOST_BY_DOCUMENTS", ((0, 2),))
    index = indexed(ROWS[:3])
    index.embed(tiny)
    assert weight(index) == expected


def test_the_stored_weight_is_used_and_shown_unless_a_spec_states_one(tiny, monkeypatch, command):
    measuring(monkeypatch, 0.5)
    index = indexed(ROWS[:20])
    index.embed(tiny)
    for plain, stated in [("rerank", "rerank(dense=0.5)"), ("hybrid", "hybrid(dense=0.4)")]:
        assert scores(index, "laptop", plain) == scores(index, "laptop", stated)
    assert fusion(index, "rerank") == "tfidf + 0.5*dense"
    assert fusion(index, "rerank(dense=1)") == "tfidf + dense"
    assert fusion(index, "hybrid(dense=0.8)").endswith("0.8*dense")
    assert "weight 0.5" in command("info", index.path).stdout


def test_it_is_measured_again_only_after_many_changes(tiny, monkeypatch):
    measuring(monkeypatch, 0.5, 0.6, 0.7, 0.8)
    index, seen = Index("index"), []
    for rows in ROWS[:20], [], ROWS[20:23], ROWS[23:26]:
        index.update(rows)
        index.embed(tiny)
        seen.append(weight(index))
    index.delete(*(row["_id"] for row in ROWS[:10]))
    index.embed(tiny)
    seen.append(weight(index))
    index.embed(tiny, replace=True, truncate=True)
    assert [*seen, weight(index)] == [0.5, 0.5, 0.5, 0.6, 0.7, 0.8]


def test_measuring_keeps_to_the_threads_of_embed(tiny, monkeypatch):
    threads, embed = set(), VectorModel.embed

    def noting(self, *arguments):
        threads.add(get_ident())
        return embed(self, *arguments)

    monkeypatch.setattr(VectorModel, "embed", noting)
    indexed(ROWS[:40]).embed(tiny, threads=1)
    assert threads == {get_ident()}


def test_older_vectors_have_a_weight_of_1_until_their_next_embed(tiny, monkeypatch):
    measuring(monkeypatch, 0.5, 0.6)
    index = indexed(ROWS[:5])
    index.embed(tiny)
    with closing(sqlite3.connect(index.path / "catalog.db")) as catalog, catalog:
        catalog.execute("UPDATE vector_sets SET settings = json_remove(settings, '$.weighing')")
    index = Index(index.path)
    assert (weight(index), fusion(index, "rerank")) == (1, "tfidf + dense")
    index.embed(tiny)
    assert weight(index) == 0.6


def test_copies_of_one_text_give_nothing_to_measure(tiny, monkeypatch):
    monkeypatch.setattr(dense_weight, "_legibility", lambda *_: 1)
    index = indexed([ROWS[0] | {"_id": str(number)} for number in range(40)])
    index.embed(tiny)
    assert weight(index) == 1


def test_a_record_of_training_by_another_program_is_ignored(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(dense_weight, "_legibility", lambda *_: 1)
    model = shutil.copytree(tiny, tmp_path / "model")
    (model / "training.json").write_text(json.dumps({"job": "sweep", "text_bytes": "few"}))
    assert fusion(indexed(ROWS[:5]), f"rerank:{model}") == f"tfidf + dense:{model}"
