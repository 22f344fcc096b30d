"""The suite in the service of search: `ask`, `annotate` and `likelihood`."""

import shlex
import shutil
from pathlib import Path

import pytest
import torch
from suite_data import learn, opinions
from support import SAMPLE, build, ids, records, saved, write_jsonl

import searchlab
from searchlab import DEFAULT_ANSWERER, Predictor, SearchlabError, UsageError
from searchlab.tasks.classifier import Classifier

SMALL = {"width": 16, "hidden": 12, "dropout": 0.1, "rate": 0.02}
TEXTS = {"a": "the good team", "b": "the lost card", "c": "the sick team", "blank": ""}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A classifier, one with other names for its labels, and a GPT that knows two rhymes."""
    folder = tmp_path_factory.mktemp("models")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        learn("classifier", opinions(), "words", SMALL, arch="cnn", steps=50)
        rows = [row | {"label": int(row["label"] == "good")} for row in opinions()]
        learn("classifier", rows, "numbers", SMALL, arch="cnn", steps=50)
        text = saved("the red fox runs far\nthe blue fish swims deep\n" * 100, "a.txt")
        sizes = {"width": 32, "hidden": 64, "layers": 1, "positions": 32, "batch_tokens": 256}
        searchlab.train("gpt", text, output="gpt", steps=60, settings=sizes | {"rate": 0.01})
    return folder / "words", folder / "numbers", folder / "gpt"


def test_labels_are_filtered_and_shown_like_metadata(models, as_json):
    index = build(TEXTS)
    report = as_json("annotate", index.path, models[0], "--field", "mood")
    assert (report["labelled"], report["labels"]) == (4, {"bad": 2, "good": 1})
    [hit] = index.search("team", where="Mood = 'bad'")
    assert (hit.id, hit.metadata) == ("c", {"mood": "bad"})
    assert index.document("blank").metadata == {}
    assert index.annotate(field="mood").labelled == 0
    assert not index.check().problems


def test_labels_outlive_updates_and_a_changed_document_is_labelled_again(models, caplog):
    index, source = searchlab.Index(Path("index")), write_jsonl("a.jsonl", records(TEXTS))
    index.update(source)
    index.annotate(models[0], field="mood")
    assert index.update(source).unchanged == 4
    write_jsonl(source, records({"a": "the late team", "c": TEXTS["c"], "d": "a safe team"}))
    index.update(source)
    index.compact()
    assert ids(index.search("team", where="mood = 'bad'")) == ["c"]
    assert "lacks 2 new documents" in caplog.text
    assert [labels.missing for labels in index.info().annotations] == [2]
    index.update()
    assert sorted(ids(index.search("team", where="mood = 'bad'"))) == ["a", "c"]


@pytest.mark.parametrize("key", ["mood", "Mood"])
def test_a_sources_own_field_is_never_overwritten(models, key):
    index = build(TEXTS)
    index.annotate(models[0], field="mood")
    index.update([{"id": "e", "text": "the good team", key: "own", "Topic": "x"}])
    index.annotate(field="mood")
    assert ids(index.search("team", where="mood = 'own'")) == ["e"]
    assert index.document("e").metadata == {key: "own", "Topic": "x"}
    for field in ("topic", "title"):
        with pytest.raises(SearchlabError, match="their own field"):
            index.annotate(models[0], field=field)
    index.drop_annotation("mood")
    assert (index.document("a").metadata, index.info().annotations) == ({}, [])


def test_the_old_labels_serve_until_another_model_has_finished(models, monkeypatch):
    index = build(TEXTS)
    index.annotate(models[0], field="mood")
    monkeypatch.setattr("searchlab.jobs.annotate_index._PAGE", 2)
    pages, chances = iter([True]), Classifier.chances
    with monkeypatch.context() as patch:
        patch.setattr(Classifier, "chances", lambda *arguments: next(pages) and chances(*arguments))
        with pytest.raises(StopIteration):
            index.annotate(models[1], field="mood")
    assert index.document("a").metadata == {"mood": "good"}
    assert index.annotate(models[1], field="mood").labelled == 2
    assert ids(index.search("team", where="mood = 1")) == ["a"]


def test_annotate_refuses_what_cannot_work(models):
    index = build(TEXTS)
    for model, field, message in [
        (models[2], "mood", "this takes a classifier"),
        (models[0], "a'; --", "a word that a filter can name"),
        (None, "mood", "name a classifier"),
    ]:
        with pytest.raises(UsageError, match=message):
            index.annotate(model, field=field)


def test_likelihood_is_the_mean_log_probability_of_the_query(models, as_json):
    index = build({"fox": "the red fox", "fish": "the blue fish", "long": "deep far " * 400})
    spec = f"tfidf > likelihood:{models[2]}"
    [hit] = index.search("runs far red", ranker=spec, where="id = 'fox'", explain=True)
    gpt = Predictor(models[2])._task
    passage, query = gpt.tokens("the red fox"), gpt.tokens(" runs far red")
    tokens = torch.tensor([[gpt.end, *passage, *query]])
    chances = gpt.module.logits(gpt.module(tokens)).log_softmax(-1)[0, len(passage) : -1]
    assert hit.score == pytest.approx(chances[range(len(query)), query].mean().item(), abs=1e-4)
    found = ids(index.search("swims deep\nthe red fox blue", ranker=spec))
    assert (found[0], len(found)) == ("fish", 3)
    compared = index.compare({"q": "swims deep fish"}, {"q": {"fish": 1}}, ["tfidf", spec])
    assert compared.rankers[1].metrics["RR@10"] == 1
    compared.save_runs("runs")
    assert any("fingerprint" in file.read_text() for file in Path("runs").glob("*.json"))
    for bad, message in (
        (f"likelihood:{models[2]}", "goes after >"),
        ("bm25 > likelihood", "a GPT"),
    ):
        with pytest.raises(UsageError, match=message):
            index.search("fox", ranker=bad)


def test_ask_marks_the_answer_in_its_file_or_says_that_there_is_none(hub, command, as_json):
    hub(DEFAULT_ANSWERER, for_task=True)
    filler = "The meeting rooms are cleaned every evening.\n" * 60
    text = f"{filler}The office key is kept by Maria Keller, at the front desk.\n"
    saved(text, "notes/office.txt")
    saved("The canteen opens at noon, and serves soup.", "notes/food.txt")
    command("index", "notes", "notes")
    found = as_json("ask", "notes", "Who keeps the office key?")
    assert found["answer"] == text[found["start"] : found["end"]] == "Maria Keller"
    assert (found["source"]["id"], found["source"]["line"]) == ("notes/office.txt", 61)
    assert "notes/office.txt:61" in command("ask", "notes", "Who keeps the office key?").stdout
    for question in ("Who invented the soup spoon?", "zebras", ""):
        assert command("ask", "notes", question).stdout == "No answer was found.\n"
    filtered = as_json("ask", "notes", "Who keeps the office key?", "--where", "id like '%food%'")
    assert filtered["answer"] is None


def test_the_example_in_asks_help_has_an_answer(hub, command):
    hub(DEFAULT_ANSWERER, for_task=True)
    command("index", "sample", SAMPLE / "corpus.jsonl")
    example = shlex.split(command("ask", "--help").stdout.split("Example:")[1].splitlines()[1])
    assert "reception" in command(*example[1:]).stdout.splitlines()[0].lower()


def test_ask_reads_the_title_with_the_passage(hub):
    hub(DEFAULT_ANSWERER, for_task=True)
    index = searchlab.Index(Path("index"))
    index.update(
        {"id": title, "title": title, "text": f"It opens at {hour} on weekdays."}
        for title, hour in (("The gym", "seven"), ("The canteen", "noon"))
    )
    for place, hour in (("gym", "seven"), ("canteen", "noon")):
        assert hour in index.ask(f"When does the {place} open on weekdays?").text


def test_an_update_goes_through_though_an_annotations_model_has_gone(models, caplog):
    index, source = searchlab.Index(Path("index")), write_jsonl("a.jsonl", records(TEXTS))
    index.update(source)
    index.annotate(Path(shutil.copytree(models[0], "copy")), field="mood")
    shutil.rmtree("copy")
    write_jsonl(source, records(TEXTS | {"d": "a safe team"}))
    assert index.update().added == 1
    assert "if it has moved, name its new place" in caplog.text
