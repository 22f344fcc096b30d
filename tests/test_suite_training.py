"""Each kind learns a small task, and its folder gives what the trained model gave."""

import gc
import json
import shutil
import weakref
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import load_file
from suite_data import (
    learn,
    learn_to_translate,
    opinions,
    questions,
    slots,
    translations,
)
from support import build, read_jsonl, saved, train_small, write_jsonl

import searchlab
from searchlab import Predictor, SearchlabError, UsageError
from searchlab.commands.main import cli
from searchlab.tasks.language_model import count_words
from searchlab.training.kinds.train_ulmfit import UlmfitOptions, _lr_scales

SMALL = {"width": 16, "hidden": 12, "dropout": 0.1, "rate": 0.02}
SMALL_GPT = {"width": 32, "hidden": 64, "layers": 1, "positions": 24, "dropout": 0, "rate": 0.01}
SMALL_AWD = {"width": 16, "hidden": 24, "dropout": 0.05}
COUNTING = "One two three four five six seven.\n" * 150


@pytest.fixture
def reloaded(monkeypatch):
    """Check a saved model against the one that was in memory as training ended."""
    trained, called_to_save = [], "searchlab.tasks.task.Task.description"
    describe = resolve_name(called_to_save)
    monkeypatch.setattr(
        called_to_save, lambda task, **more: trained.append(task) or describe(task, **more)
    )

    def check(predictor, rows):
        trained[-1].module.eval()
        with monkeypatch.context() as patch:
            patch.setattr("searchlab.predictor.open_task", lambda *_: trained[-1])
            assert predictor.predict(rows) == Predictor("in memory").predict(rows)

    return check


def settings_of(folder):
    return json.loads(Path(folder, "training.json").read_text())["settings"]


def labels_of(folder):
    return list(json.loads(Path(folder, "config.json").read_text())["id2label"].values())


def word_table(folder):
    return load_file(Path(folder, "model.safetensors"))["tokens.weight"]


@pytest.mark.parametrize("arch", ["rnn", "lstm", "gru", "cnn"])
def test_a_new_classifier_learns(arch, reloaded):
    model, report = learn(
        "classifier", opinions(), settings=SMALL | {"layers": 2}, arch=arch, steps=60
    )
    assert model.score(opinions(50, seed=1)) == {"accuracy": 1, "f1": 1}
    assert (report.measure, round(report.after, 2)) == ("validation error", 0)
    reloaded(model, opinions(9, seed=1))


def test_berts_head_learns_pairs_by_their_order(tiny, reloaded):
    def pairs(seed):
        texts = ([row["text"], "the day"] for row in opinions(200, seed))
        return [
            dict(zip(("text_a", "text_b"), pair[:: 1 - 2 * (n % 2)], strict=True), label=n % 2)
            for n, pair in enumerate(texts)
        ]

    model, _ = learn("classifier", pairs(0), settings={"rate": 4e-3}, start_from=tiny, steps=60)
    assert model.score(pairs(1))["accuracy"] > 0.95
    reloaded(model, pairs(1)[:9])
    with pytest.raises(SearchlabError, match="takes a text_a and a text_b"):
        model.predict(["one text"])


@pytest.mark.parametrize("freeze", [True, False])
def test_a_frozen_bert_keeps_its_weights(tiny, freeze):
    settings, dev = {"freeze": freeze, "rate": 5e-3}, write_jsonl("dev.jsonl", opinions())
    _, report = learn(
        "classifier", opinions(), "model", settings, start_from=tiny, steps=150, dev=dev
    )
    assert report.after < report.before  # Or the weights of the start would have been kept.
    before, after = (load_file(Path(folder, "model.safetensors")) for folder in (tiny, "model"))
    encoder = [name for name in before if not name.startswith("pooler.")]  # That is the head's.
    assert all(torch.equal(after[name], before[name]) for name in encoder) == freeze


def test_a_classifier_learns_a_mix_of_a_frozen_elmo(reloaded):
    train_small("elmo", "elmo", steps=0)
    settings = {"hidden": 24, "dropout": 0, "rate": 0.03}
    model, _ = learn("classifier", opinions(), settings=settings, start_from="elmo", steps=80)
    assert model.score(opinions(50, seed=1))["accuracy"] > 0.9
    reloaded(model, opinions(9, seed=1))
    before, after = (load_file(f"{folder}/model.safetensors") for folder in ("elmo", "model"))
    assert all(
        torch.equal(after[name], tensor) for name, tensor in before.items() if "head" not in name
    )
    assert after["head.mix.scores"].std() > 0


def test_pretrained_word_vectors_are_frozen_for_good_or_at_first(tiny):
    def table(output, steps, **settings):
        settings |= {"contextual": False, "hidden": 12, "rate": 0.02}
        _, report = learn(
            "classifier", opinions(), output, settings, arch="gru", start_from=tiny, steps=steps
        )
        return word_table(output), [(stage.name, stage.steps) for stage in report.stages]

    first, _ = table("start", 0)
    assert torch.equal(table("frozen", 20, freeze=True)[0], first)
    thawed, stages = table("thawed", 40, freeze_first=0.25)
    assert stages == [("the head", 10), ("training", 30)]
    assert not torch.equal(thawed, first)


def test_a_file_of_word_vectors_starts_the_table():
    saved("good 1 0 0\nlost 0 2 0\n", "glove.txt")
    learn("classifier", opinions(), settings={"vectors": "glove.txt", "freeze": True}, steps=4)
    vectors = searchlab.Model("./model").embed_words(["good", "lost"])
    np.testing.assert_allclose(vectors / vectors[0, 0], [[1, 0, 0], [0, 2, 0]], atol=1e-6)


@pytest.mark.parametrize("from_bert", [True, False])
def test_a_tagger_learns_and_tags_every_word_of_a_long_text(from_bert, tiny, reloaded):
    how = {"start_from": tiny, "settings": {"rate": 5e-3}} if from_bert else {"settings": SMALL}
    model, _ = learn("tagger", slots(), steps=70, **how)
    assert model.score(slots(50, seed=1))["f1"] > 0.95
    reloaded(model, slots(9, seed=1))
    [found, blank] = model.predict(["the team to homezq safe day", " "])
    assert (found["slots"], blank["tags"]) == ([{"label": "place", "text": "homezq safe"}], [])
    assert len(model.predict([["day", "\u200b", "zq" * 40] * 300])[0]["tags"]) == 900


def test_an_answerer_learns_to_abstain_and_finds_an_answer_in_a_late_window(tiny, reloaded):
    long = [row | {"context": "the team day " * 20 + row["context"]} for row in questions(60, 2)]
    model, _ = learn("qa", questions() + long, settings={"rate": 5e-3}, start_from=tiny, steps=150)
    assert model.score(questions(50, seed=1))["exact_match"] > 0.95
    reloaded(model, questions(9, seed=1))
    filler = "the office desk " * 50
    found, none, blank = model.predict(
        [("what is it?", context) for context in (filler + "LATE day", filler, "")]
    )
    assert (found["answer"], found["start"]) == ("LATE", len(filler))
    assert none["answer"] is blank["answer"] is None


@pytest.mark.parametrize(
    ("arch", "settings"),
    [
        ("transformer", {"rate": 0.008, "batch_tokens": 512, "layers": 2, "smoothing": 0}),
        ("rnn", {}),
        ("rnn", {"attention": "bahdanau", "cell": "gru", "forcing": 0.8}),
        ("cnn", {"convolutions": 1}),
    ],
)
def test_a_translator_learns_and_remembers_its_fields(arch, settings, reloaded):
    model, _ = learn_to_translate(arch, settings, steps=450 if arch == "transformer" else 150)
    assert model.score(translations(40, seed=1), beam=3)["bleu"] > 90
    assert model.predict(["drei eins fünf", ""]) == [{"text": "three One five"}, {"text": ""}]
    reloaded(model, translations(9, seed=1))


def test_an_autoencoder_fills_masks_and_can_start_a_translator():
    rows = [{"id": n, "text": "One two three. Four five six. Seven eight."} for n in range(60)]
    settings = {"width": 32, "hidden": 48, "layers": 1, "dropout": 0, "rate": 0.015}
    model, report = learn("autoencoder", rows, "denoiser", settings, steps=120)
    assert report.after < report.before / 3
    assert model.predict(["One [MASK] three."])[0]["text"].startswith("One two three.")
    fields = {"source_fields": ["de"], "target_field": "en"}
    learn("translator", translations(), start_from="denoiser", steps=0, **fields)
    assert torch.equal(word_table("model"), word_table("denoiser"))


@pytest.mark.parametrize("tokenizer", ["bytes", "words"])
def test_a_gpt_learns_and_loads_in_transformers(tokenizer, reloaded):
    from transformers import AutoModelForCausalLM

    settings = SMALL_GPT | {"tokenizer": tokenizer, "batch_tokens": 256, "validations": 1}
    searchlab.train("gpt", saved(COUNTING, "a.txt"), output="gpt", steps=80, settings=settings)
    model = Predictor("gpt")
    assert model.predict(["three four five"], max_tokens=1) == [{"text": " six"}]
    assert model.score("a.txt")["perplexity"] < 1.3
    reloaded(model, ["One two", "five"])
    ours, tokens = model._task.module, torch.tensor([[5, 6, 7, 8]])
    theirs = AutoModelForCausalLM.from_pretrained("gpt")(tokens).logits
    torch.testing.assert_close(ours.logits(ours(tokens)), theirs, atol=1e-4, rtol=1e-4)


def test_a_gpt_that_is_trained_again_does_not_stay_in_memory():
    index, data = build({"a": "one two"}), saved(COUNTING, "a.txt")

    def rank_with_a_new_gpt():
        searchlab.train("gpt", data, output="gpt", steps=0, settings=SMALL_GPT, replace=True)
        index.search("one", ranker="bm25 > likelihood:./gpt")
        return weakref.ref(Predictor("gpt")._task)

    old, new = rank_with_a_new_gpt(), rank_with_a_new_gpt()
    gc.collect()
    assert (old() is None, new() is None) == (True, False)


def test_a_stored_hub_name_does_not_become_a_folder_of_that_name(monkeypatch):
    learn("classifier", opinions(), "published", SMALL, steps=0)
    index, fetched = build({"a": "a good day"}), set()
    monkeypatch.setattr(
        "searchlab.tasks.task_table.fetch_model",
        lambda name, **_: fetched.add(name) or Path("published").resolve(),
    )
    index.annotate("maker/moods", field="mood")
    shutil.copytree("published", "maker/moods")
    index.annotate(field="mood")
    assert fetched == {"maker/moods"}


def test_perplexity_is_per_word_whatever_the_windows():
    """A model that knows nothing gives each of its tokens the same chance."""
    settings = SMALL_GPT | {"tokenizer": "words"}
    searchlab.train("gpt", saved(COUNTING, "a.txt"), output="gpt", steps=0, settings=settings)
    model = Predictor("gpt")
    model._task.module.norm.weight.data.zero_()
    assert model.score("a.txt")["perplexity"] == pytest.approx(5 + 8, rel=1e-4)
    assert model.score(["One [ two"])["perplexity"] == pytest.approx(13, rel=1e-4)


def test_ulmfit_tunes_a_language_model_and_then_unfreezes_it_from_the_top(reloaded):
    general = saved(COUNTING + "the good day\n" * 50, "general.txt")
    report = searchlab.train(
        "ulmfit", general, output="lm", steps=60, settings=SMALL_AWD | {"rate": 0.03}
    )
    assert report.after < report.before / 2
    with pytest.raises(UsageError, match="only embeds"):
        Predictor("lm")
    rows = opinions() + [{"text": row["text"]} for row in opinions(seed=2)]
    settings = {"rate": 0.04, "language": 0.2, "discount": 1.3}
    model, report = learn("ulmfit", rows, settings=settings, start_from="lm", steps=200)
    assert [stage.name for stage in report.stages] == [
        "language modelling",
        *(f"unfreezing {depth} of 3" for depth in range(4)),
    ]
    assert model.score(opinions(50, seed=1))["accuracy"] > 0.9
    reloaded(model, opinions(9, seed=1))
    assert len(word_table("model")) == len(word_table("lm")) + 13


def test_ulmfits_rates_fall_by_the_layer_and_form_a_slanted_triangle():
    names = [
        "head.output.bias",
        *(f"encoder.{layer}.w" for layer in ("lstms.1", "lstms.0", "tokens")),
    ]
    options = UlmfitOptions(discount=2, word_pace=3)
    assert [_lr_scales(2, options, 3)(f"model.{name}") for name in names] == [1, 1 / 2, 1 / 4, 3]
    assert [_lr_scales(2, options, 1)(f"model.{name}") for name in names] == [1, 1 / 2, 0, 0]
    settings = SMALL_AWD | {"language": 0, "gradual": False, "rate": 0.032}
    learn("ulmfit", opinions(), settings=settings, steps=120)
    rates = [line["rate"] for line in read_jsonl("model/loss.jsonl") if "rate" in line]
    assert np.argmax(rates) == 3
    assert (max(rates), rates[-1]) == pytest.approx((0.031, 0.001), abs=5e-4)


@pytest.mark.parametrize(("aside", "kept"), [(20, lambda losses: losses[-1]), (200, min)])
def test_ulmfit_lets_only_enough_examples_choose_its_weights(aside, kept):
    wrong = {row["label"] for row in opinions()}
    rows = [row | {"label": min(wrong - {row["label"]})} for row in opinions(aside, seed=1)]
    settings = SMALL_AWD | {"language": 0, "gradual": False, "rate": 0.03, "validations": 3}
    _, report = learn(
        "ulmfit", opinions(), settings=settings, steps=60, dev=write_jsonl("d.jsonl", rows)
    )
    losses = [line["validation"] for line in read_jsonl("model/loss.jsonl") if "validation" in line]
    assert losses[-1] > report.before
    assert report.after == kept([report.before, *losses])


def test_small_data_stops_at_its_epochs_and_not_at_the_minutes():
    _, report = learn("classifier", opinions(), settings=SMALL | {"epochs": 1}, minutes=60)
    assert report.steps == 100


@pytest.mark.parametrize("kind", ["classifier", "translator"])
def test_an_interrupted_run_resumes_to_the_same_model_though_its_data_has_gone(kind, monkeypatch):
    rows = [{"text": row["text"], "target": row["label"]} for row in opinions()]
    sizes = SMALL if kind == "classifier" else {"width": 16, "hidden": 16, "layers": 1}
    arguments = {"steps": 24, "settings": sizes | {"batch_tokens": 128, "validations": 3}}
    searchlab.train(kind, write_jsonl("a.jsonl", rows), output="whole", **arguments)
    step = resolve_name("searchlab.training.trainer.Trainer._step")

    def interrupted(self, *arguments):
        if self._state.step == 13:
            raise KeyboardInterrupt
        return step(self, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr("searchlab.training.trainer.Trainer._step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            searchlab.train(kind, "a.jsonl", output="resumed", **arguments)
    Path("a.jsonl").unlink()
    searchlab.train(kind, "a.jsonl", output="resumed", **arguments)
    assert torch.equal(word_table("whole"), word_table("resumed"))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("qa a.jsonl", 2, "needs a BERT"),
        ("classifier a.jsonl --arch bert", 2, "needs a BERT"),
        ("classifier one.jsonl", 1, "has 1 distinct labels"),
        ("classifier a.jsonl --target-field stars", 1, "line 1: no target field (stars)"),
        ("translator a.jsonl", 1, "name one with --target-field"),
        ("translator a.jsonl --arch rnn --set attention=hard", 2, "general or dot"),
        ("translator a.jsonl --target-field label --set heads=5", 2, "do not divide"),
        ("gpt a.jsonl --target-field label", 2, "takes no --target-field"),
        ("classifier .", 2, "is a folder"),
    ],
)
def test_a_request_that_cannot_work_says_why_and_leaves_nothing(
    arguments, status, message, command
):
    write_jsonl("a.jsonl", opinions(20))
    write_jsonl("one.jsonl", [{"text": word, "label": 1} for word in "abc"])
    assert message in command("train", *arguments.split(), "-o", "model", status=status).stderr
    assert not Path("model").exists()


def test_a_share_can_be_a_fraction_though_its_default_is_whole(tiny):
    learn("classifier", opinions(20), "a", {"epochs": 0.5}, start_from=tiny, steps=0)
    train_small("retriever", "b", {"words": 0.5}, start_from=tiny, steps=0)
    assert settings_of("a")["epochs"] == settings_of("b")["words"] == 0.5


def test_a_model_of_a_newer_format_is_refused():
    learn("classifier", opinions(), settings=SMALL, steps=0)
    config = Path("model/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"searchlab_format": 99}))
    with pytest.raises(SearchlabError, match="upgrade searchlab"):
        Predictor("model")


def test_a_retriever_cannot_pretrain_an_awd_lstm():
    searchlab.train("ulmfit", saved(COUNTING, "a.txt"), output="lm", steps=0, settings=SMALL_AWD)
    settings = {"words": 0, "pretraining": 0.5}
    with pytest.raises(UsageError, match="pretraining is for BERT and ELMo"):
        searchlab.train("retriever", "a.txt", output="model", start_from="lm", settings=settings)


def test_other_heads_and_embed_take_an_awd_lstm():
    searchlab.train("ulmfit", saved(COUNTING, "a.txt"), output="lm", steps=0, settings=SMALL_AWD)
    model, _ = learn("tagger", slots(20), start_from="lm", steps=2)
    assert len(model.predict(["to homezq"])[0]["tags"]) == 2
    assert searchlab.Model("./lm").embed_words(["two"], layers=[0, 1]).shape == (1, 16)
    index = build({"a": "one two", "b": "six seven five"})
    index.embed("./lm")
    [hit] = index.search("six seven five", k=1, ranker="dense")
    assert (hit.id, hit.score) == ("b", pytest.approx(1, abs=1e-3))


def test_a_word_table_alone_gets_a_tables_defaults_and_berts_head_refuses_sizes(tiny):
    def options(arch=None, **settings):
        arguments = {"arch": arch, "start_from": tiny, "steps": 0, "replace": True}
        learn("classifier", opinions(20), settings=settings, **arguments)
        return settings_of("model")

    assert options(contextual="false") == options("lstm", contextual="false")
    with pytest.raises(UsageError, match="needs a BERT"):
        options("bert", contextual="false")
    with pytest.raises(UsageError, match="no setting hidden"):
        options(hidden="8")


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [("classifier", {"settings": SMALL, "arch": "cnn"}), ("ulmfit", {"settings": SMALL_AWD})],
)
def test_a_model_that_is_trained_further_keeps_its_head_until_a_label_is_new(
    kind, arguments, caplog
):
    def rows(label):
        return opinions() + [{"text": "the day", "label": label}] * 5

    first, _ = learn(kind, rows("dull"), "first", steps=5, **arguments)
    second, _ = learn(kind, opinions(), "second", start_from="first", steps=0)
    assert first.predict(["a good day"]) == second.predict(["a good day"])
    assert "afresh" not in caplog.text
    learn(kind, rows("calm"), start_from="first", steps=0)
    assert labels_of("model") == ["bad", "calm", "good"]
    assert "'calm' is new to the model" in caplog.text


def test_blank_texts_and_lone_labels_are_reported(caplog):
    rows = [*opinions(30), {"text": " ", "label": "none"}, {"text": "day", "label": "godo"}]
    learn("classifier", rows, settings=SMALL, steps=0)
    assert labels_of("model") == ["bad", "godo", "good"]
    assert "Left out 1 example" in caplog.text
    assert "Only one example has the label 'godo'" in caplog.text


def test_ulmfit_learns_language_from_documents_and_says_when_it_sees_no_label(caplog):
    saved(COUNTING, "notes/a.md")
    rows = write_jsonl("a.jsonl", [{"text": "the day", "stars": 5}] * 30)
    arguments = {"steps": 30, "settings": SMALL_AWD | {"rate": 0.03}}
    seen = searchlab.train("ulmfit", "notes", rows, output="a", dev="notes/a.md", **arguments)
    assert "if 'stars' is one, name it with `target_field=...`" in caplog.text
    reverse = saved("seven six five four three two\n" * 20, "b.txt")
    unseen = searchlab.train("ulmfit", "notes", rows, output="b", dev=reverse, **arguments)
    assert seen.after < unseen.after


def test_perplexity_reads_stdin_and_counts_chinese_by_the_character():
    searchlab.train("gpt", saved(COUNTING, "a.txt"), output="gpt", steps=0, settings=SMALL_GPT)
    piped = CliRunner().invoke(cli, ["predict", "./gpt", "--score", "--format=json"], COUNTING)
    assert json.loads(piped.stdout)["metrics"] == Predictor("gpt").score("a.txt")
    assert count_words("我用 BERT搜索\n\na b") == 6 + 3


@pytest.mark.parametrize(
    ("kind", "rows", "size", "width", "splitting"),
    [
        ("classifier", opinions, None, 300, "WordLevel"),
        ("classifier", opinions, "tiny", 128, "WordLevel"),
        ("tagger", slots, None, 128, "WordPiece"),
    ],
)
def test_the_table_of_a_model_from_nothing(kind, rows, size, width, splitting):
    learn(kind, rows(), steps=1, size=size)
    tokenizer = json.loads(Path("model/tokenizer.json").read_text())["model"]
    shapes = [tensor.shape for tensor in load_file("model/model.safetensors").values()]
    assert tokenizer["type"] == splitting
    assert (len(tokenizer["vocab"]), width) in shapes
