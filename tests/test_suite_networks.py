"""Properties of the suite's networks and of decoding, with random weights."""

from functools import partial
from itertools import product

import pytest
import torch
from torch.nn import functional

from searchlab.models.awd_lstm import AwdLstm, AwdLstmSettings
from searchlab.models.bert import Bert, BertSettings
from searchlab.models.denoiser import DenoisingAutoencoder
from searchlab.models.elmo import Elmo, ElmoSettings
from searchlab.models.generation import beam_search, draw, generate
from searchlab.models.gpt import Gpt, GptSettings
from searchlab.models.recurrent import Recurrent
from searchlab.models.recurrent_translator import ATTENTIONS, RecurrentSettings
from searchlab.models.task_heads import EncoderWithHead, HeadSettings, build_head
from searchlab.models.token_loss import token_loss
from searchlab.models.transformer import Attention, sinusoids
from searchlab.models.transformer_translator import TransformerSettings
from searchlab.models.word2vec import TableSettings, WordTable

VOCABULARY, END = 12, 0
TRANSLATORS = {
    "transformer": TransformerSettings(VOCABULARY, 16, 2, 2, 24),
    "cnn": RecurrentSettings(VOCABULARY, 8, 10, convolutions=2),
    "one-way": RecurrentSettings(VOCABULARY, 8, 10, bidirectional=False),
    **{
        f"{cell}-{attention}": RecurrentSettings(VOCABULARY, 8, 10, cell=cell, attention=attention)
        for cell, attention in product(("lstm", "gru"), ATTENTIONS)
    },
}
each_translator = pytest.mark.parametrize("name", TRANSLATORS)
close = torch.testing.assert_close


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def shaken(module, scale=0.3):
    """Far from its first weights, which hardly tell one input from another."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += scale * torch.randn_like(parameter)
    return module.eval().requires_grad_(False)


def padded(lengths=(7, 1, 4)):
    """The padding is random tokens, so a leak cannot hide."""
    tokens = torch.randint(1, VOCABULARY, (len(lengths), max(lengths)))
    return tokens, torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]


def gpt(vocabulary=VOCABULARY, scale=0.3):
    return shaken(Gpt(GptSettings(vocabulary, 16, 2, 2, 32, 32, END)), scale)


def table():
    return WordTable(TableSettings(VOCABULARY, 8))


def bert():
    return Bert(BertSettings(VOCABULARY, 8, 2, 2, 16))


@pytest.mark.parametrize(
    ("encoder", "arch", "for_each_token"),
    [
        *((table, arch, False) for arch in ("rnn", "lstm", "gru", "cnn")),
        (table, "lstm", True),
        (bert, "bert", False),
        (bert, "bert", True),
        (lambda: Elmo(ElmoSettings(VOCABULARY, 4, 6)), "lstm", False),
        (lambda: AwdLstm(AwdLstmSettings(VOCABULARY, 6, 8)), "concat", False),
    ],
)
def test_padding_changes_no_heads_output(encoder, arch, for_each_token):
    network, settings = encoder(), HeadSettings(arch, 3, for_each_token, 5, 2, True)
    model = shaken(EncoderWithHead(network, build_head(network, settings)))
    tokens, mask = padded()
    for row, together in enumerate(model(tokens, mask, mask * 0)):
        row_tokens = tokens[row][mask[row]][None]
        [alone] = model(row_tokens, row_tokens > 0, row_tokens * 0)
        close(together[mask[row]] if for_each_token else together, alone)


@pytest.mark.parametrize("cell", ["rnn", "lstm", "gru"])
def test_flipping_rows_equals_torchs_packed_bidirectional_stack(cell):
    ours = shaken(Recurrent(cell, 4, 10, 2, True, 0))
    theirs = getattr(torch.nn, cell.upper())(4, 5, 2, bidirectional=True, batch_first=True)
    theirs.load_state_dict(
        {
            name.replace("l0", f"l{layer}{suffix}"): tensor
            for stack, suffix in ((ours.rightward, ""), (ours.leftward, "_reverse"))
            for layer, rnn in enumerate(stack)
            for name, tensor in rnn.state_dict().items()
        }
    )
    inputs, mask = torch.randn(3, 7, 4), padded()[1]
    packed = torch.nn.utils.rnn.pack_padded_sequence(inputs, mask.sum(1), True, False)
    outputs, last = theirs(packed)
    states = ours(inputs, mask)
    close(states[mask], torch.nn.utils.rnn.pad_packed_sequence(outputs, True)[0][mask])
    close(ours.summary(states, mask), torch.cat([*(last[0] if cell == "lstm" else last)[-2:]], -1))


def test_attention_to_a_source_equals_torchs():
    ours, theirs = shaken(Attention(8, 2, 0)), torch.nn.MultiheadAttention(8, 2, batch_first=True)
    theirs.in_proj_weight, theirs.in_proj_bias = ours.query_key_value.parameters()
    theirs.out_proj = ours.output
    states, source, mask = torch.randn(3, 5, 8), torch.randn(3, 7, 8), padded()[1]
    expected, weights = theirs(states, source, source, key_padding_mask=~mask)
    close(ours(states, mask[:, None, None], source), expected)
    close(ours.weights(states, mask[:, None, None], source).mean(1), weights)
    with torch.autocast("cpu", torch.bfloat16):  # Training takes another path.
        trained = ours.train()(states, mask[:, None, None], source)
    close(trained.float(), expected, atol=0.1, rtol=0.02)


def test_sinusoids_follow_the_papers_formula():
    angle = torch.tensor(7 / 10_000 ** (4 / 16))
    close(sinusoids(5, 3, 16, torch.device("cpu"))[2, 4:6], torch.stack([angle.sin(), angle.cos()]))


@each_translator
def test_padding_changes_no_translators_output(name):
    model, (source, mask), target = (
        shaken(TRANSLATORS[name].build()),
        padded(),
        padded()[0],
    )
    together = model(source, mask, target)
    for row in range(3):
        text = source[row][mask[row]][None]
        close(together[row], model(text, text > 0, target[row][None])[0], atol=1e-4, rtol=1e-4)
    assert not torch.allclose(together, model(source.roll(1, 1), mask, target))


def decoders(name):
    """A function of the whole target, and one of its next tokens and a cache."""
    if name in ("gpt", "awd-lstm"):
        model = gpt() if name == "gpt" else shaken(AwdLstm(AwdLstmSettings(VOCABULARY, 6, 8)))
        return model, model, {}
    model, (source, mask) = shaken(TRANSLATORS[name].build()), padded()
    cache = model.start(model.encode(source, mask), mask)
    return lambda target: model(source, mask, target), model.decode, cache


@pytest.mark.parametrize("name", ["gpt", "awd-lstm", *TRANSLATORS])
def test_nothing_sees_the_future(name):
    whole, tokens = decoders(name)[0], padded()[0]
    changed = tokens.clone()
    changed[:, 4] = 0
    close(whole(tokens)[:, :4], whole(changed)[:, :4])
    assert not torch.allclose(whole(tokens)[:, 5], whole(changed)[:, 5])


@pytest.mark.parametrize("name", ["gpt", *TRANSLATORS])
def test_cached_decoding_equals_uncached(name):
    (whole, step, cache), tokens = decoders(name), padded()[0]
    steps = [step(part, cache) for part in tokens.split([2, 1, 3, 1], 1)]
    close(torch.cat(steps, 1), whole(tokens), atol=1e-4, rtol=1e-4)


@each_translator
def test_an_alignment_is_a_distribution_over_the_sources_words(name):
    model, (source, mask) = shaken(TRANSLATORS[name].build()), padded()
    weights = model.alignment(source[:, :5], model.start(model.encode(source, mask), mask))
    assert (weights is None) == name.endswith("none")
    if weights is not None:
        close((weights * mask[:, None]).sum(-1), torch.ones(3, 5))


def test_bahdanau_looks_from_the_previous_state_and_luong_from_the_current():
    for name, sees_its_token in (("gru-bahdanau", False), ("gru-concat", True)):
        model, (source, mask) = shaken(TRANSLATORS[name].build()), padded()
        one, other = (
            model.alignment(
                torch.full((3, 1), token), model.start(model.encode(source, mask), mask)
            )
            for token in (1, 2)
        )
        assert torch.equal(one, other) != sees_its_token


@pytest.mark.parametrize("name", ["transformer", "lstm-general"])
def test_with_no_teacher_forcing_a_decoder_reads_its_own_guesses(name):
    model, (source, mask), target = (
        shaken(TRANSLATORS[name].build()),
        padded(),
        padded()[0],
    )
    free = model(source, mask, target, forcing=0)
    guesses = torch.cat([target[:, :1], model.logits(free).argmax(-1)[:, :-1]], 1)
    close(free, model(source, mask, guesses), atol=1e-4, rtol=1e-4)
    close(model(source, mask, target, 1 - 1e-9), model(source, mask, target), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["transformer", "lstm-general", "gru-bahdanau"])
def test_a_beam_of_one_is_greedy_and_rows_do_not_mix(name):
    model, (source, mask) = shaken(TRANSLATORS[name].build(), 1), padded((7, 1, 4, 5))
    limits = torch.tensor([9, 3, 0, 6])

    def write(search, rows, *options):
        cache = model.start(model.encode(source[rows], mask[rows]), mask[rows])
        return search(model.step, source[rows, :1], cache, END, limits[rows], *options)

    rows = [0, 1, 2, 3]
    texts = write(generate, rows)
    assert any(texts)
    assert all(len(text) <= limit for text, limit in zip(texts, limits, strict=True))
    top_one = partial(draw, top_k=1, temperature=2.0, generator=None)
    assert write(beam_search, rows, 1, 1.0) == texts == write(generate, rows, top_one)
    assert write(beam_search, rows, 3, 0.7) == [write(beam_search, [n], 3, 0.7)[0] for n in rows]


@pytest.mark.parametrize("penalty", [0, 0.6, 1, 2])
def test_a_wide_beam_finds_the_true_best(penalty):
    limit, beaten = 4, 0
    texts = [
        [*words, *[END] * (size < limit)]
        for size in range(limit + 1)
        for words in product((1, 2), repeat=size)
    ]
    for _ in range(20):
        model, prompt = gpt(vocabulary=3, scale=0.1), torch.tensor([[1, 2]])

        def score(text, model=model):
            logits = model.logits(model(torch.tensor([[1, 2, *text[:-1]]])))[0, 1:]
            total = -functional.cross_entropy(logits, torch.tensor(text), reduction="sum")
            return total / len(text) ** penalty

        best = [token for token in max(texts, key=score) if token != END]
        search = model.step, prompt
        assert beam_search(*search, {}, END, torch.tensor([limit]), 64, penalty) == [best]
        beaten += generate(*search, {}, END, torch.tensor([limit])) != [best]
    assert beaten


def test_sampling_draws_among_the_top_k_by_the_tempered_odds():
    logits, count = torch.tensor([-9.0, 2, 0, 1, -1]), 4000
    shares = draw(logits.expand(count, -1), 3, 2.0, None).bincount(minlength=5) / count
    close(shares[1:4], (logits[1:4] / 2).softmax(0), atol=0.03, rtol=0)
    assert shares[4] == 0


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_the_chunked_loss_has_torchs_value_and_gradients(smoothing, monkeypatch):
    monkeypatch.setattr("searchlab.models.token_loss._CHUNK", 50)
    states, words = (torch.randn(rows, 6, requires_grad=True) for rows in (11, VOCABULARY))
    answers = torch.randint(VOCABULARY, (11,))
    ours = token_loss(states, words, answers, smoothing)
    theirs = functional.cross_entropy(states @ words.T, answers, label_smoothing=smoothing)
    close(ours, theirs)
    close(*(torch.autograd.grad(3 * loss, [states, words]) for loss in (ours, theirs)))


@pytest.mark.parametrize("name", ["transformer", "gru-bahdanau", "cnn"])
def test_each_term_of_the_autoencoder_trains_its_own_parts(name):
    model, (tokens, mask) = TRANSLATORS[name].build().eval(), padded((7, 4, 5))
    segments = (torch.arange(7) >= 2) & mask
    batch = tokens, mask, torch.tensor([1, 8]), torch.tensor([5, 6]), segments * 1, mask[:, 4] * 1
    batch += (mask[:, 1:].flatten().nonzero()[:, 0],)
    reaches = {
        "masked": {"encoder"},
        "next_sentence": {"encoder"},
        "reconstruction": {"encoder", "bridge", "decoder"},
        **{f"l2_{part}": {part} for part in ("encoder", "bridge", "decoder")},
    }
    weights = {term: number + 1.0 for number, term in enumerate(reaches)}
    autoencoder = DenoisingAutoencoder(model, weights)
    terms = autoencoder.terms(*batch)
    close(autoencoder(*batch), sum(weights[term] * terms[term] for term in reaches))
    for term, parts in reaches.items():
        model.zero_grad()
        terms[term].backward(retain_graph=True)
        moved = {
            key.split(".")[0] for key, part in model.named_parameters() if part.grad is not None
        }
        assert moved - {"tokens"} == parts


def test_awd_lstm_drops_weights_and_features_only_in_training():
    model, tokens = AwdLstm(AwdLstmSettings(VOCABULARY, 40, 8, dropout=0.4)), padded()[0]
    model(tokens).sum().backward()
    assert 0.3 < (model.lstms[0].weight_hh_l0.grad == 0).float().mean() < 0.8
    dropped = model.locked_dropout(torch.ones(3, 7, 40), 1)
    assert (dropped == dropped[:, :1]).all()
    assert 0 < (dropped == 0).float().mean() < 1
    assert torch.equal(model.eval()(tokens), model(tokens))
