"""Tokenizers, BERT's examples and word2vec."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from support import SAMPLE, ids, read_jsonl, saved, topical_documents, train_small

from searchlab import Index, Model, SearchlabError
from searchlab.checkpoints import word_tokenizers
from searchlab.checkpoints.checkpoint import read_checkpoint
from searchlab.encoders.passages import TokenSplitter
from searchlab.models.bert import Bert, BertSettings, offset_mask
from searchlab.training.data.token_store import PassageSplit, TokenStore, write_tokens
from searchlab.training.data.word_vectors import read_vectors
from searchlab.training.kinds.train_bert import Masker

TEXTS = [row["text"] for row in read_jsonl(SAMPLE / "corpus.jsonl")]


@pytest.mark.parametrize("kind", word_tokenizers.KINDS)
def test_a_tokenizer_is_the_same_each_time_and_takes_chinese_by_character(kind):
    texts = [*TEXTS, *["图书馆里有很多书"] * 20]
    first, *others = (word_tokenizers.train_tokenizer(kind, texts, 1000) for _ in range(4))
    assert {other.to_str() for other in others} == {first.to_str()}
    tokens = first.encode("The LAPTOP 图书馆 [MASK]", add_special_tokens=False).tokens
    assert [word for token in tokens if (word := word_tokenizers.bare(token))][:5] == [
        "the",
        "laptop",
        *"图书馆",
    ]
    assert word_tokenizers.MASK not in tokens


@pytest.mark.parametrize("kind", word_tokenizers.KINDS)
def test_a_long_run_of_thai_is_known(kind):
    tokenizer = word_tokenizers.train_tokenizer(kind, ["ฉันรักแมวมาก" * 20] * 3, 200)
    assert word_tokenizers.UNKNOWN not in tokenizer.encode("แมวมากฉันรัก" * 20).tokens


def test_only_a_documents_first_passage_has_its_title(tiny, tmp_path):
    splitter = TokenSplitter(read_checkpoint("tiny", tiny))
    write_tokens(tmp_path, splitter, [("a", "zzyzx", TEXTS[0] * 3)])
    store, [title, *_] = TokenStore(tmp_path, 0), splitter.query("zzyzx")[0][1:]
    assert [store[passage][0] == title for passage in range(3)] == [True, False, False]


@pytest.fixture
def examples(tiny, tmp_path):
    checkpoint = read_checkpoint("tiny", tiny)
    texts = [(str(n), "", text + " zzyzx qwxyz") for n, text in enumerate(TEXTS)]
    write_tokens(tmp_path, TokenSplitter(checkpoint), texts)
    store = TokenStore(tmp_path, 0)
    split = PassageSplit(store, np.arange(len(store)))

    def make(masking, pairs=False):
        masker = Masker(checkpoint, masking, pairs, 128)
        batch = masker.batch(split, np.tile(split.passages, 5), np.random.default_rng(0))
        return checkpoint.tokenizer, *(tensor.numpy() for tensor in batch.inputs)

    return make


def test_masking_hides_15_in_100_as_80_10_10(examples):
    tokenizer, tokens, mask, places, answers = examples("token")
    assert len(places) / (mask.sum() - 2 * len(mask)) == pytest.approx(0.15, abs=0.01)
    shown = tokens.flat[places]
    assert np.mean(shown == tokenizer.token_to_id("[MASK]")) == pytest.approx(0.8, abs=0.02)
    assert np.mean(shown == answers) == pytest.approx(0.1, abs=0.02)
    assert not np.isin(answers, [0, 2, 3]).any()


@pytest.mark.parametrize(("masking", "run"), [("word", 1.2), ("span", 2.5)])
def test_whole_words_and_spans_are_hidden_together(examples, masking, run):
    tokenizer, tokens, _, places, answers = examples(masking)
    tokens.flat[places] = answers
    continues = ~np.array(word_tokenizers.word_starts(word_tokenizers.vocabulary(tokenizer)))[
        tokens[:, 2:]
    ]
    hidden = np.isin(np.arange(tokens.size), places).reshape(tokens.shape)
    assert continues[hidden[:, 2:]].any()
    assert (hidden[:, 2:] == hidden[:, 1:-1])[continues].all()
    assert len(places) / np.count_nonzero(np.diff(places) > 1) > run


def test_half_of_the_second_segments_follow_the_first(examples):
    _, tokens, _, places, answers, segments, is_random = examples("token", pairs=True)
    tokens.flat[places] = answers
    assert is_random.mean() == pytest.approx(0.5, abs=0.05)
    assert (tokens[np.arange(len(tokens)), segments.argmax(1) - 1] == 3).all()
    assert ((tokens == 3).sum(1) == 2).all()


def test_the_offset_mask_gives_every_token_a_loss(examples):
    _, tokens, visible, places, answers = examples("offset")
    assert len(places) == np.count_nonzero(tokens) - 2 * len(tokens)
    assert (answers == tokens.flat[places + 1]).all()
    assert not visible.diagonal(1, 1, 2).any()


@pytest.mark.parametrize(("layers", "leaks"), [(1, False), (2, True)])
def test_the_offset_mask_leaks_from_the_second_layer_up(layers, leaks):
    torch.manual_seed(0)
    bert = Bert(BertSettings(20, 16, layers, 2, 32)).eval()
    tokens = torch.tensor([[1, 2, 3, 4, 5], [1, 2, 3, 9, 5]])
    states = bert(tokens, offset_mask(tokens > 0))
    assert torch.allclose(states[0, 2], states[1, 2], atol=1e-6) != leaks


@pytest.mark.parametrize(
    ("kind", "steps", "settings"),
    [
        ("bert", 120, {"masking": "span", "tokenizer": "bpe", "precision": "auto"}),
        ("bert", 120, {"masking": "offset", "tokenizer": "unigram", "next_sentence": False}),
        ("elmo", 24, {"characters": 8, "length": 12, "precision": "auto"}),
        ("elmo", 24, {"characters": 0, "length": 12}),
    ],
)
def test_pretraining_learns_and_can_go_on(kind, steps, settings):
    report = train_small(kind, "model", steps=steps, settings={"rate": 1e-2, **settings})
    assert report.after < report.before - 0.3
    kept = {
        name: value for name, value in settings.items() if name not in ("tokenizer", "characters")
    }
    again = train_small(kind, "again", steps=0, start_from="./model", settings=kept)
    assert again.before == pytest.approx(report.after, abs=0.01)


def test_a_trained_bert_loads_in_transformers():
    train_small("bert", "model", steps=8)
    theirs, loading = transformers.AutoModelForPreTraining.from_pretrained(
        "model", output_loading_info=True
    )
    assert not any(loading.values())
    checkpoint = read_checkpoint("model", Path("model"))
    text = "T0w1 t1w2, unheard [MASK]"
    tokens = transformers.AutoTokenizer.from_pretrained("model")(
        text, return_tensors="pt"
    ).input_ids
    assert tokens[0].tolist() == checkpoint.tokenizer.encode(text).ids
    expected = theirs.bert(tokens, output_hidden_states=True).hidden_states
    ours = checkpoint.load_network().layers(tokens)
    torch.testing.assert_close(ours, list(expected), atol=1e-5, rtol=0)


def test_published_elmo_weights_start_a_model(data):
    published = data / "tasks/elmo_fixture/bilm-tf"
    train_small("elmo", "model", steps=0, start_from=published)
    expected = Model(published).embed(TEXTS[:2])
    np.testing.assert_allclose(Model("./model").embed(TEXTS[:2]), expected, atol=1e-5)
    assert train_small("elmo", "further", steps=1, start_from="./model").tokens > 0


def cosine(one, other):
    return one @ other / np.linalg.norm(one) / np.linalg.norm(other)


@pytest.mark.parametrize("arch", ["skipgram", "cbow"])
def test_word2vec_brings_a_topics_words_together_and_ranks(arch):
    train_small("word2vec", "model", arch=arch, steps=300, settings={"subsample": 1})
    vectors = dict(zip(*read_vectors(Path("model")), strict=True))
    assert cosine(vectors["t0w1"], vectors["t0w2"]) > cosine(vectors["t0w1"], vectors["t1w2"]) + 0.3
    np.testing.assert_allclose(
        Model("./model").embed_words(["T0w1"])[0], vectors["t0w1"], atol=1e-5
    )
    index = Index("docs")
    index.update(topical_documents())
    index.embed("./model")
    assert {key[0] for key in ids(index.search("t3w0", 10, "dense:./model"))} == {"3"}


@pytest.mark.parametrize("header", ["", "3 2\n"])
def test_word2vec_and_glove_files_are_read_and_written(header):
    saved(header + "Owl 1 2.5 \r\nowl 9 9\r\nnew york -1e-1 0\r\n", "vectors.txt")
    words, table = read_vectors(Path("vectors.txt"))
    assert (words, table.tolist()) == (["owl", "new york"], [[1, 2.5], [pytest.approx(-0.1), 0]])
    lines = "".join(f"t0w{word} {word} 0.5\n" for word in range(20))
    saved(lines, "start.txt")
    style = {"format": "word2vec" if header else "glove"}
    train_small("word2vec", "model", start_from="start.txt", steps=0, settings=style)
    assert Path("model/vectors.txt").read_text() == "20 2\n" * bool(header) + lines


@pytest.mark.parametrize(
    ("content", "cause"),
    [("a 1 2\nb 1\n", "line 2"), ("a 1 nan\n", "line 1"), ("5 1\na 1\n", "after 1 of its 5")],
)
def test_a_bad_vector_file_is_named(content, cause):
    with pytest.raises(SearchlabError, match=cause):
        train_small("word2vec", "model", start_from=saved(content), steps=0)


@pytest.mark.parametrize("freeze", [True, False])
@pytest.mark.parametrize("kind", ["bert", "retriever"])
def test_word_vectors_start_a_table_and_can_be_frozen(kind, freeze):
    saved("t0w1" + " 0.5" * 32 + "\nt0w2" + " 1 -1" * 16, "start.txt")
    train_small(kind, "model", steps=24, settings={"vectors": "start.txt", "freeze": freeze})
    checkpoint = read_checkpoint("model", Path("model"))
    table = checkpoint.load_network().tokens.weight.detach().numpy()
    row, given = table[checkpoint.tokenizer.token_to_id("t0w2")], np.tile([1, -1], 16)
    assert cosine(row, given) > 0.9
    assert (row == given).all() == freeze
