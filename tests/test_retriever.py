import shutil
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
from safetensors.numpy import load_file
from sentence_transformers import SentenceTransformer
from sklearn.preprocessing import normalize
from support import (
    SAMPLE,
    build,
    ids,
    read_jsonl,
    records,
    saved,
    topical_documents,
    train_small,
    write_jsonl,
)
from tiny_models import save_network, save_sentence_model

import searchlab
from searchlab import Index, Model, SearchlabError

TEXTS = ["t0w1 t0w2 and t1w3", "The laptop T2W2.", "t3w1 " * 300]


@pytest.mark.parametrize("arch", ["bert", "modernbert", "elmo", "static"])
def test_a_new_retriever_finds_a_topic_without_sharing_a_word(arch, monkeypatch):
    """A query has words of its topic that the index lacks, so only the model can rank."""

    def found(model):
        index = build({str(topic): f"t{topic}w1 t{topic}w2 t{topic}w3" for topic in range(8)})
        index.embed(model)
        queries = [f"t{topic}w4 t{topic}w5" for topic in range(8)]
        firsts = [ids(index.search(query, 1, "dense")) for query in queries]
        return sum(first == [str(topic)] for topic, first in enumerate(firsts))

    settings = {"width": 8, "precision": "auto"}
    report = train_small("retriever", "model", arch=arch, steps=40, settings=settings)
    assert len(report.stages) == (1 if arch == "static" else 2)
    assert found("./model") == 8
    # Even with no steps, the word table starts from the corpus's SVD.
    monkeypatch.setattr("searchlab.training.objectives.stem_bag.StemBag.start", lambda *_: None)
    train_small("retriever", "untrained", arch=arch, steps=0, settings={"width": 8})
    assert found("./untrained") <= 5


@pytest.mark.parametrize(
    ("arch", "settings"), [("elmo", {"characters": 10}), ("bert", {"bank": 100})]
)
def test_the_contrastive_stage_learns(arch, settings):
    report = train_small(
        "retriever", "model", arch=arch, steps=20, settings=settings | {"words": 0, "rate": 5e-3}
    )
    assert report.after < report.before


@pytest.mark.parametrize("arch", ["bert", "modernbert", "elmo"])
def test_layers_that_did_not_help_change_nothing_and_are_not_run(arch, caplog, monkeypatch):
    caplog.set_level("INFO")
    report = train_small("retriever", "model", arch=arch, steps=10, settings={"rate": 0})
    assert report.stages[1].steps
    assert "The layers add nothing" in caplog.text
    assert report.stages[1].before == pytest.approx(report.stages[0].best, rel=0.02)
    with monkeypatch.context() as patch:
        for layer in ("transformer.Block", "elmo.ProjectedLstm"):
            patch.setattr(f"searchlab.models.{layer}.forward", None)
        quick = Model("./model").embed(TEXTS)
    shutil.copytree("model", "copy")
    monkeypatch.setattr("searchlab.models.network.Network.is_muted", False)
    np.testing.assert_allclose(Model("./copy").embed(TEXTS), quick, atol=1e-5)


@pytest.mark.parametrize("arch", ["bert", "modernbert", "elmo"])
def test_layers_that_help_are_kept_and_read_in_order(arch, monkeypatch):
    monkeypatch.setattr("searchlab.training.objectives.stem_bag.StemBag.start", lambda *_: None)
    train_small("retriever", "model", arch=arch, steps=20, settings={"words": 0, "rate": 5e-3})
    one, other = Model("./model").embed(["t0w1 the t1w2", "t1w2 the t0w1"])
    assert np.abs(one - other).max() > 1e-5


@pytest.mark.parametrize("arch", ["bert", "modernbert", "elmo"])
def test_muted_layers_can_be_pretrained(arch):
    report = train_small("retriever", "model", {"pretraining": 0.75}, arch=arch, steps=16)
    assert report.stages[1].best < report.stages[1].before - 0.005


@pytest.mark.parametrize("arch", ["bert", "elmo"])
def test_a_mix_may_leave_the_word_vectors_out(arch):
    settings = {"layers_mixed": "1,2", "words": 0.2}
    report = train_small("retriever", "model", settings, arch=arch, steps=10)
    assert report.stages[1].best < 2  # Guessing among the 16 passages gives 2.77.
    np.testing.assert_allclose(np.linalg.norm(Model("./model").embed(TEXTS), axis=1), 1, atol=1e-3)


def test_muted_layers_pass_the_word_vectors_on_to_any_mix():
    train_small("retriever", "parent", steps=0)
    train_small("retriever", "model", {"layers_mixed": 2}, start_from="./parent", steps=0)
    expected = Model("./parent").embed(TEXTS)
    np.testing.assert_allclose(Model("./model").embed(TEXTS), expected, atol=1e-4)


def test_layers_must_gain_enough_to_be_worth_their_time(monkeypatch):
    monkeypatch.setattr("searchlab.training.objectives.stem_bag.StemBag.start", lambda *_: None)

    def gain(least):
        settings = {"words": 0, "rate": 5e-3, "least_gain": least}
        stage = train_small("retriever", f"model-{least}", settings, steps=20).stages[-1]
        return 1 - stage.best / stage.before

    assert (most := gain(0)) > 0.05
    assert gain(most - 0.01) == most
    assert gain(most + 0.01) == 0


def test_a_large_corpus_keeps_half_of_its_start(monkeypatch):
    def table(name, steps):
        train_small("retriever", name, {"validations": 1}, arch="static", steps=steps)
        return normalize(load_file(f"{name}/model.safetensors")["tokens.weight"])

    start, trained = table("start", 0), table("small", 12)
    assert np.abs(start - trained).max() > 0.01
    large = (0, 1), (0, 0.5)
    monkeypatch.setattr("searchlab.training.objectives.stem_bag._START_SHARE_BY_PASSAGES", large)
    np.testing.assert_allclose(table("large", 12), normalize(start + trained), atol=1e-5)


def test_a_stage_that_gains_nothing_ends_unless_it_must_spend_its_budget():
    early = train_small("retriever", "early", {"rate": 0}, minutes=30)
    assert [stage.steps for stage in early.stages] == [60, 60]
    counted = train_small("retriever", "counted", {"rate": 0}, arch="static", steps=90)
    assert counted.steps == 90
    spent = train_small("retriever", "spent", {"rate": 0, "patience": 0}, minutes=0.03)
    assert spent.seconds >= 1.8


def test_the_words_keep_their_time_while_they_gain():
    report = train_small("retriever", "model", {"rate": 1e-4}, arch="static", minutes=30)
    checks = [line for line in read_jsonl("model/loss.jsonl") if "validation" in line]
    best = min(checks, key=lambda line: line["validation"])
    assert report.after == best["validation"] < report.before
    assert 60 < best["step"] < report.steps <= max(best["step"] + 60, 1.5 * best["step"] + 20)


def test_an_architecture_needs_only_its_sizes_and_its_row(monkeypatch):
    sizes = resolve_name("searchlab.training.new_networks.PRESETS")
    retriever = resolve_name("searchlab.training.kind_table.KINDS")["retriever"]
    monkeypatch.setitem(sizes, "toy", sizes["static"])
    monkeypatch.setitem(retriever.presets, "toy", "toy")
    data = write_jsonl("docs.jsonl", topical_documents())
    searchlab.train("retriever", data, output="model", arch="toy", steps=0)
    assert Model("./model").embed(["t0w1"]).shape == (1, 128)


@pytest.mark.parametrize("settings", [{"rate": 0}, {"pretraining": 0.3}], ids=["muted", "trained"])
def test_a_trained_retriever_loads_in_sentence_transformers(settings):
    train_small("retriever", "model", settings, steps=30)
    np.testing.assert_allclose(
        Model("./model").embed(TEXTS), SentenceTransformer("model").encode(TEXTS), atol=1e-5
    )


@pytest.mark.parametrize("family", ["distilbert", "roberta", "with prompts"])
def test_an_adapted_model_keeps_its_familys_layout(tmp_path, family):
    if family == "with prompts":
        prompts = {"query": "search for: ", "document": "the text is: "}
        parent = save_sentence_model(tmp_path / "parent", "cls", dense=True, prompts=prompts)
    else:
        parent = save_network(tmp_path / "parent", family)
    searchlab.train(
        "retriever",
        SAMPLE / "corpus.jsonl",
        output="model",
        start_from=parent,
        steps=4,
        settings={"words": 0},
    )
    ours, theirs = Model("./model"), SentenceTransformer("model")
    np.testing.assert_allclose(ours.embed(TEXTS[:2]), theirs.encode_document(TEXTS[:2]), atol=1e-5)
    np.testing.assert_allclose(
        ours.embed(TEXTS[:2], as_queries=True), theirs.encode_query(TEXTS[:2]), atol=1e-5
    )


def test_any_layer_or_mix_can_give_the_embedding(tiny):
    words = ["lost", "laptop"]
    searchlab.train(
        "retriever",
        SAMPLE / "corpus.jsonl",
        output="model",
        start_from=tiny,
        steps=0,
        settings={"layers_mixed": "0,1"},
    )
    layers = [Model(tiny).embed_words(words, [layer]) for layer in range(3)]
    np.testing.assert_allclose(
        Model("./model").embed_words(words), (layers[0] + layers[1]) / 2, atol=1e-5
    )
    np.testing.assert_allclose(Model(tiny).embed_words(words), layers[2], atol=1e-5)


@pytest.mark.parametrize("settings", [[], ["--set=words=0", "--set=rate=3e-3"]])
def test_adapting_reports_before_and_after(tiny, command, settings):
    common = ["train", "retriever", SAMPLE / "corpus.jsonl", "--from", tiny, "--steps=40"]
    helped = command(*common, "-o", "model", *settings)
    before, after = map(float, helped.stdout.rstrip(".\n").split()[-3::2])
    assert after > before
    assert "did not help" not in helped.stderr


def test_adapting_says_when_it_did_not_help(tiny, command):
    common = ["train", "retriever", SAMPLE / "corpus.jsonl", "--from", tiny, "--steps=4"]
    assert "did not help" in command(*common, "-o", "same", "--set=rate=0", "--set=words=0").stderr
    np.testing.assert_allclose(Model("./same").embed(TEXTS), Model(tiny).embed(TEXTS), atol=1e-5)


def test_the_corpus_words_have_their_share_of_a_vector_and_serve_queries(tiny):
    searchlab.train("retriever", SAMPLE / "corpus.jsonl", output="model", start_from=tiny, steps=4)
    [adapted], [parent] = (Model(name).embed(["a lost laptop"]) for name in ("./model", tiny))
    np.testing.assert_allclose(adapted[: len(parent)], parent * 0.75**0.5, atol=1e-5)
    index = build({"a": "a lost laptop", "b": "parental leave"})
    index.embed("./model", precision="fp32")
    assert index.search("a lost laptop", ranker="dense")[0].score == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("bank", [0, 1000])
def test_judgments_teach_what_the_text_cannot(bank):
    """A query is a digit, and is judged to want the topic after that."""
    rows = topical_documents()
    queries = {
        f"{topic}-{word}": f"{topic} " * (word + 1) for topic in range(8) for word in range(9)
    }
    write_jsonl("queries.jsonl", [{"id": key, "text": text} for key, text in queries.items()])
    wanted = [
        (key, row["id"])
        for key in queries
        for row in rows
        if int(row["id"][0]) == (int(key[0]) + 1) % 8
    ]
    saved("".join(f"{query}\t{document}\t1\n" for query, document in wanted), "qrels.tsv")
    train_small("retriever", "start", steps=0)
    settings = {"rate": 1e-2, "bank": bank, "words": 0}
    report = train_small(
        "retriever",
        "model",
        start_from="./start",
        queries="queries.jsonl",
        qrels="qrels.tsv",
        steps=90,
        settings=settings,
    )
    assert report.measure == "MRR of the queries kept aside"
    assert report.after > report.before + 0.3


def test_embed_trains_a_model_that_lives_in_the_index(command, as_json):
    command("index", "docs", write_jsonl("docs.jsonl", topical_documents()))
    assert (
        "embed docs --train elmo"
        in command("search", "docs", "x", "--ranker=dense:trained-elmo", status=1).stderr
    )
    assert as_json("embed", "docs", "--train=static", "--steps=4")["model"] == "trained-static"
    hits = Index("docs").search("t1w1", ranker="dense:trained-static")
    moved = Index(Path(shutil.move("indexes/docs", "moved")))
    assert moved.search("t1w1", ranker="dense") == hits

    moved.update(records({"new": "t1w1"}))
    assert moved.embed(train="static").documents == 1
    assert (
        moved.embed(train="static", steps=4, seed=1, replace=True).documents
        == moved.info().documents
    )
    [model] = (moved.path / "models").iterdir()
    assert moved.check().problems == []

    (model / "model.safetensors").unlink()
    with pytest.raises(SearchlabError, match="check --repair"):
        Index(moved.path).search("t1w1")
    assert [problem.fault for problem in moved.check(repair=True).repaired] == ["missing"]
    assert moved.info().vectors == []


def test_one_long_document_is_enough():
    text = " ".join(row["text"] for row in sorted(topical_documents(), key=lambda row: row["id"]))
    searchlab.train("retriever", saved(text, "book.txt"), output="model", arch="static", steps=8)
    assert read_jsonl("model/loss.jsonl")[0]["loss"] > 0.01


@pytest.mark.parametrize("long_ones", [1, 2])
def test_a_few_long_documents_among_short_ones_do_not_stop_training(long_ones):
    short = {str(n): " ".join(f"t{n % 8}w{word}" for word in range(12)) for n in range(40)}
    index = build(short | {f"long {n}": f"t{n}w1 t{n}w2 " * 50 for n in range(long_ones)})
    assert index.embed(train="static", steps=2).documents == 40 + long_ones
