"""`predict`: its inputs, its measures, and published models in our modules."""

import csv
import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from suite_data import learn, learn_to_translate, opinions, slots
from support import read_jsonl, saved, write_jsonl
from tiny_models import save_network

from searchlab import Predictor, SearchlabError, UsageError
from searchlab.checkpoints.generator_tokenizers import text_of, tokens_of, train_writing_tokenizer
from searchlab.commands.main import cli
from searchlab.ingest.example_forms import Example
from searchlab.ingest.examples import ExampleReader, Fields
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.tasks.encoder_task import collate
from searchlab.tasks.generators import Decoding
from searchlab.tasks.measures import answer_scores, bleu, chunks, tag_scores

SMALL = {"width": 16, "hidden": 12, "dropout": 0.1, "rate": 0.02}


def read(kind, path, labelled=True, sources=(), target="", **options):
    reader = ExampleReader(kind, Fields(sources, target), Fields(), ReaderOptions(**options))
    return reader.from_file(path, labelled)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        learn("classifier", opinions(), "opinions", SMALL, arch="cnn", steps=50)
        learn_to_translate("rnn")
    return folder / "opinions", folder / "model"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"text": "café, gut", "label": 1}\n\n{"text": "no", "label": 0.0}\n'),
        ("a.json", '{"data": [{"Text": "café, gut", "label": "1"}, {"Text": "no", "label": 0}]}'),
        ("a.csv", '\ufeff,Label,Sentence\r\n0,1.0,"café, gut"\r\n1,0.0,no\r\n'),
        ("a.csv", "text;label\ncafé, gut; 1\nno;0\n".encode("utf-16")),
        ("a.txt", "label\ttext\n1\tcafé, gut\n0\tno\n"),
        ("a.tsv.gz", gzip.compress("text\tclass\ncafé, gut\t1\nno\t0\n".encode(), mtime=0)),
    ],
)
def test_labelled_data_reads_the_same_however_it_was_saved(name, content):
    expected = [Example(("café, gut",), ("1",)), Example(("no",), ("0",))]
    assert read("classifier", saved(content, name)) == expected


def test_a_data_frames_rows_are_examples():
    frame = pd.DataFrame({"text": ["gut", "no"], "label": pd.Categorical([1.0, 0.0])})
    reader = ExampleReader("classifier", Fields(), Fields(), ReaderOptions())
    assert reader.from_values(frame, True) == [Example(("gut",), ("1",)), Example(("no",), ("0",))]


def test_fields_can_be_named_nested_or_numbered():
    expected = [Example(("eins",), ("one",))]
    nested = write_jsonl("a.jsonl", [{"translation": {"de": "eins", "en": "one"}}])
    assert read("translator", nested, True, ("translation.de",), "translation.en") == expected
    assert read("translator", saved("one\teins\n", "a.txt"), True, ("2",), "1") == expected
    swapped = write_jsonl("b.jsonl", [{"source": "one", "text": "eins"}])
    assert read("translator", swapped, target="source") == expected


def test_a_pairs_columns_stay_text():
    pairs = saved("sentence1,sentence2,label\n007,3.10,TRUE\n", "a.csv")
    assert read("classifier", pairs) == [Example(("007", "3.10"), ("true",))]


def test_tags_and_answers_come_in_the_usual_layouts():
    with Path("tags.csv").open("w") as file:
        csv.writer(file).writerows(
            [["tokens", "tags"], ["to Rome", "O B-x"], [["to", "Rome"], ["O", "B-x"]]]
        )
    assert read("tagger", "tags.csv") == [Example(("to", "Rome"), ("O", "B-x"))] * 2
    question, context = {"question": "q"}, {"context": "b a b"}
    qas = [question | {"answers": [{"text": "b", "answer_start": 4}]}, question | {"answers": []}]
    official = {"version": "2", "data": [{"title": "T", "paragraphs": [context | {"qas": qas}]}]}
    flat = [{"text": ["b"], "answer_start": [5]}, {"text": [], "answer_start": []}]
    expected = [Example(("q", "b a b"), ("b",), 4), Example(("q", "b a b"), ())]
    assert read("qa", saved(json.dumps(official), "squad.json")) == expected
    rows = [question | context | {"answers": answers} for answers in flat]
    assert read("qa", write_jsonl("flat.jsonl", rows)) == expected


@pytest.mark.parametrize(
    ("kind", "good", "bad", "message"),
    [
        ("classifier", opinions(1)[0], {"text": "a", "label": None}, "its 'label' is empty"),
        ("classifier", opinions(1)[0], {"text": "a", "label": [1, 2]}, "a label is one word"),
        ("tagger", slots(1)[0], {"tokens": ["a", "b"], "tags": ["O"]}, "it has 2 words and 1 tags"),
        (
            "qa",
            {"question": "q", "context": "a", "answer": "a"},
            {"question": "q", "context": "a", "answer": "b"},
            "the answer 'b' is not in its context",
        ),
    ],
)
def test_a_bad_example_is_named_by_its_line_or_skipped(kind, good, bad, message):
    file = write_jsonl("a.jsonl", [good, bad])
    with pytest.raises(SearchlabError, match=f"a.jsonl, line 2: {message}"):
        read(kind, file)
    assert len(read(kind, file, skip_bad=True)) == 1


def test_the_input_is_a_text_a_file_of_lines_records_or_stdin(models, command, as_json):
    model, texts = models[0], ["the good day", "lost card, the team"]
    expected = as_json("predict", model, saved("\r\n\r\n".join(texts), "lines.txt"))
    assert [result["label"] for result in expected] == ["good", "bad"]
    assert (
        as_json("predict", model, write_jsonl("a.jsonl", [{"text": t} for t in texts])) == expected
    )
    piped = CliRunner().invoke(cli, ["predict", str(model), "--format=json"], "\n".join(texts))
    assert json.loads(piped.stdout) == expected
    assert command("predict", model, texts[0]).stdout.startswith("good\t")
    assert "Cannot read tset.jsonl" in command("predict", model, "tset.jsonl", status=1).stderr
    assert "only 512 tokens of 1 longer" in command("predict", model, "day " * 9000).stderr
    scored = as_json("predict", model, write_jsonl("b.jsonl", opinions(20, 1)), "--score")
    assert scored == {"metrics": {"accuracy": 1, "f1": 1}}
    assert "no target field" in command("predict", model, "a.jsonl", "--score", status=1).stderr


def test_sampling_repeats_with_its_seed(models):
    translator, texts = Predictor(models[1]), ["eins zwei drei"] * 6
    one, same, other = (translator.predict(texts, temperature=9, seed=seed) for seed in (1, 1, 2))
    assert one == same != other
    assert len({result["text"] for result in one}) > 1
    assert translator.predict(texts[:1], max_tokens=1) == [{"text": "One"}]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (0, "--beam 2", "writes no text"),
        (0, "--attention a.png", "Only a translator"),
        (1, "--beam 2 --top-k 3", "choose one"),
        (1, "--beam 1000000", "from 1 to 64"),
        (1, "--temperature nan", "--temperature takes"),
        (1, "--length-penalty 1", "goes with --beam"),
        (1, "--attention a.jsonl", "must end in .png"),
    ],
)
def test_options_that_do_not_fit_are_refused(models, command, model, options, message):
    assert message in command("predict", models[model], "eins", *options.split(), status=2).stderr


def test_the_alignment_is_drawn_and_follows_the_words(models, command):
    from PIL import Image

    shown = command("predict", models[1], r"eins $\frac$ drei", "--attention", "a.png")
    assert shown.stdout.strip()
    assert min(Image.open("a.png").size) > 100
    source, target, weights = Predictor(models[1])._task.align("vier eins drei", Decoding())
    assert (source[1:-1], target[:-1]) == ([" vier", " eins", " drei"], [" four", " One", " three"])
    assert weights.shape == (4, 5)
    assert np.all(np.diff(weights[:3] @ np.arange(5)) > 0)


@pytest.mark.parametrize("kind", ["bytes", "words"])
def test_a_generators_tokenizer_keeps_case_and_takes_no_text_for_a_mark(kind):
    text = "Hi, Tom! 你好 <unk>"
    tokenizer = train_writing_tokenizer(kind, [text, "[SEP] [CLS]"] * 2, 400)
    assert text_of(tokenizer, tokens_of(tokenizer, text).tolist()) == f" {text}"
    assert tokens_of(tokenizer, "[SEP] [CLS]").min() >= 5


def test_slots_are_counted_by_conlls_rules():
    tags = ["B-a", "I-a", "I-b", "O", "I-b", "B-b", "E-b", "I-b", "NOUN", "NOUN"]
    assert chunks(tags) == [
        *[("a", 0, 2), ("b", 2, 3), ("b", 4, 5), ("b", 5, 7), ("b", 7, 8)],
        *[("NOUN", 8, 9), ("NOUN", 9, 10)],
    ]
    scores = tag_scores([["B-a", "I-a", "O", "B-b"]], [["B-a", "O", "O", "B-b"]])
    assert scores == {"f1": 0.5, "accuracy": 0.75}


def test_squads_measures_give_a_published_submissions_scores(data):
    given = json.loads((data / "tasks/squad1/predictions_bert_ensemble.json").read_text())
    questions = [qa for row in read_jsonl(data / "tasks/squad1/dev.jsonl") for qa in row["qas"]]
    scores = [
        answer_scores(given[qa["id"]], [a["text"] for a in qa["answers"]]) for qa in questions
    ]
    assert np.mean(scores, 0) == pytest.approx([0.8621, 0.9220], abs=2e-4)
    assert (answer_scores("", []), answer_scores("x", []), answer_scores("", ["x"])) == (
        (1, 1),
        (0, 0),
        (0, 0),
    )


def test_chinese_bleu_goes_by_the_character():
    assert 40 < bleu(["我今天很想去北京玩"], ["我今天很想去上海玩"]) < 70


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])
@pytest.mark.parametrize(
    "head", ["SequenceClassification", "TokenClassification", "QuestionAnswering"]
)
def test_berts_heads_match_transformers_when_loaded_and_when_saved(family, head):
    import transformers

    sizes = {"pad_token_id": 0} | ({} if head == "QuestionAnswering" else {"num_labels": 3})
    task = Predictor(
        save_network(Path("theirs"), family, task=f"AutoModelFor{head}", **sizes)
    )._task
    Path("ours").mkdir()
    task.save(Path("ours"))
    inputs = [task.input_builder.text(["the lost card", "a day"])[0]]
    tokens, _, segments = map(torch.from_numpy, collate(inputs))
    [logits] = task.logits(inputs)
    np.testing.assert_array_equal(Predictor("ours")._task.logits(inputs)[0], logits)
    for folder in ("theirs", "ours"):
        model = getattr(transformers, f"AutoModelFor{head}").from_pretrained(folder)
        outputs = model(tokens, **({} if family == "distilbert" else {"token_type_ids": segments}))
        expected = torch.stack(outputs[:2], -1) if head == "QuestionAnswering" else outputs.logits
        np.testing.assert_allclose(logits, expected[0].detach(), atol=1e-4)


def test_a_model_with_no_head_or_one_score_is_refused(tiny, tiny_cross):
    with pytest.raises(UsageError, match="only embeds text"):
        Predictor(tiny)
    with pytest.raises(SearchlabError, match="cross:M"):
        Predictor(tiny_cross)


def test_distilgpt2_has_the_logits_and_the_continuation_of_transformers(hub):
    from transformers import AutoModelForCausalLM

    folder = hub("distilbert/distilgpt2", for_task=True)
    ours, theirs = Predictor("distilbert/distilgpt2"), AutoModelForCausalLM.from_pretrained(folder)
    task, prompt = ours._task, "The capital of France is"
    tokens = torch.tensor([[task.end, *task.tokens(prompt)]])
    with torch.no_grad():
        logits = task.module.logits(task.module(tokens))
        torch.testing.assert_close(logits, theirs(tokens).logits, atol=1e-3, rtol=1e-5)
    written = theirs.generate(
        tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=8, do_sample=False
    )
    expected = task.tokenizer.decode(written[0, tokens.shape[1] :].tolist())
    assert ours.predict([prompt], max_tokens=8) == [{"text": expected}]
    assert task.end not in task.tokens("<|endoftext|>")


def test_a_model_that_learned_numbered_columns_still_reads_a_header():
    def learned(content, name, labelled=True):
        reader = ExampleReader("classifier", Fields(), Fields(("2",), "1"), ReaderOptions())
        return reader.from_file(saved(content, name), labelled)

    expected = [Example(("a day",), ("1",)), Example(("no",), ("0",))]
    assert learned("text,label\na day,1\nno,0\n", "a.csv") == expected
    for name in ("a.tsv", "a.txt"):
        assert learned("1\ta day\n0\tno\n", name) == expected
    assert learned("1\ta day\n0\tno\n", "a.txt", labelled=False) == expected
    assert learned("well, a day\n", "a.txt", labelled=False) == [Example(("well, a day",))]


@pytest.mark.parametrize("target", ["", "stars"])
def test_lines_that_look_like_a_header_stay_lines(target):
    lines = ["Review, please", "thanks", "a, b"]
    found = read("classifier", saved("\n".join(lines), "a.txt"), False, target=target)
    assert found == [Example((line,)) for line in lines]


def test_a_tab_parts_a_pair():
    for kind, name in (("qa", "a.tsv"), ("qa", "a.txt"), ("classifier", "a.txt")):
        assert read(kind, saved("who?\tme\n", name), False) == [Example(("who?", "me"))]
    qnli = saved("question,sentence,label\nwho?,me,1\n", "a.csv")
    assert read("classifier", qnli) == [Example(("who?", "me"), ("1",))]
    with pytest.raises(SearchlabError, match="by its column's number"):
        read("translator", saved("eins\tone\nzwei\ttwo\n", "a.tsv"))


def test_lists_read_as_numpy_prints_them():
    tags = saved('tokens,tags\n"[\'to\' ""it\'s""\n \'Rome\']",[0 1 12]\n', "a.csv")
    assert read("tagger", tags) == [Example(("to", "it's", "Rome"), ("0", "1", "12"))]
    answer = "{'text': array(['b'], dtype=object), 'answer_start': array([4], dtype=int32)}"
    answers = saved(f'question,context,answers\nq,b a b,"{answer}"\n', "b.csv")
    assert read("qa", answers) == [Example(("q", "b a b"), ("b",), 4)]


def test_conlls_columns_are_tagged_sentences():
    file = saved("-DOCSTART- -X- O\r\n\r\nto IN O\r\nRome NNP B-x\r\n\r\n\r\nno DT O", "a.conll")
    expected = [Example(("to", "Rome"), ("O", "B-x")), Example(("no",), ("O",))]
    assert read("tagger", file) == expected
    with pytest.raises(SearchlabError, match="line 2: as CoNLL"):
        read("tagger", saved("a plain sentence\nand one of other length\n", "a.txt"))


@pytest.mark.parametrize("name", ["a.tsv", "a.txt", "a.conll"])
@pytest.mark.parametrize("header", ["", "word\tpos\tner_tag\n"])
def test_conll_is_known_by_its_layout_and_its_columns_by_their_numbers(name, header):
    file = saved(header + "to\tIN\tO\nRome\tNNP\tB-x\n\nno\tDT\tO\n", name)
    expected = [Example(("to", "Rome"), ("O", "B-x")), Example(("no",), ("O",))]
    assert read("tagger", file) == read("tagger", file, labelled=False) == expected
    assert read("tagger", file, True, ("1",), "2")[0] == Example(("to", "Rome"), ("IN", "NNP"))


def test_conll_may_be_quoted_and_a_bad_line_is_named():
    good = '"to"\t"O"\n""""\tO\n"\tO\n\n' * 4
    assert read("tagger", saved(good, "a.tsv")) == [Example(("to", '"', '"'), ("O",) * 3)] * 4
    with pytest.raises(SearchlabError, match="line 17: as CoNLL"):
        read("tagger", saved(good + "Rome\n", "a.tsv"))


def test_words_to_tag_are_lines_unless_the_file_is_named_conll():
    def words(content, name):
        return [example.texts for example in read("tagger", saved(content, name), labelled=False)]

    assert words("to\nRome\n\nno\n", "a.conll") == [("to", "Rome"), ("no",)]
    assert words("to Rome\nin May\n\nat home\n", "a.txt")[1:] == [("in", "May"), ("at", "home")]
    table = "tokens\ttags\nto Rome\tO B-x\n\nto Oslo\tO B-x\n"
    assert words(table, "a.tsv") == [("to", "Rome"), ("to", "Oslo")]


@pytest.mark.parametrize("first", ["ein hund im park", "狗在公园里", "2 hunde"])
def test_a_column_of_prose_is_not_taken_for_ids(first):
    file = saved(f"{first}\ta dog in the park\n", "a.tsv")
    with pytest.raises(SearchlabError, match="by its column's number"):
        read("translator", file, labelled=False)
    assert read("translator", file, False, ("1",)) == [Example((first,))]
    assert read("translator", saved("q7\tein hund\n", "b.tsv"), False) == [Example(("ein hund",))]


def test_a_blank_text_is_no_file_and_its_label_is_doubted(models, command):
    assert "1 blank text means nothing" in command("predict", models[0], "").stderr


def test_two_texts_or_half_a_beam_are_refused(models):
    with pytest.raises(SearchlabError, match=r"takes one text\.?$"):
        Predictor(models[0]).predict([("a", "b")])
    for beam in (2.5, "4"):
        with pytest.raises(UsageError, match="a whole number"):
            Predictor(models[1]).predict(["eins"], beam=beam)


def test_an_answer_with_no_offset_is_a_whole_word():
    rows = [{"question": "q", "context": "money for one", "answer": "one"}]
    assert read("qa", write_jsonl("a.jsonl", rows))[0].start == 10


def test_tags_that_mark_no_slots_have_no_f1():
    assert tag_scores([["0", "0", "0", "3"]], [["0", "0", "0", "0"]]) == {"accuracy": 0.75}


def test_predicting_does_not_read_the_targets(models):
    assert Predictor(models[0]).predict([{"text": "good", "label": [1, 2]}])[0]["label"] == "good"


def test_a_missing_file_is_told_from_a_text(models, command):
    for name in ("my reviews.csv", "./reviews", "data/a.josnl"):
        assert "--text" in command("predict", models[0], name, status=1).stderr
    for text in ("好吃/不贵", "good/safe"):
        assert "\t" in command("predict", models[0], text).stdout
    refused = command("predict", models[1], "eins", "--attention", "no/a.png", status=1)
    assert "Cannot write no/a.png" in refused.stderr
