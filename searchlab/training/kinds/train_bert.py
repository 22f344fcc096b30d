"""`train bert`: masked-language modelling with next-sentence prediction."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, cast

import numpy as np
import torch

from searchlab.arrays import Array, Bools, Ints, Longs
from searchlab.checkpoints import word_tokenizers
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.embedder_loader import load_embedder
from searchlab.encoders.passages import TokenSplitter, pad
from searchlab.errors import SearchlabError, UsageError
from searchlab.models.bert import Bert, MaskedLanguageModel, offset_mask, read_published
from searchlab.models.embedder import Embedder
from searchlab.models.modernbert import ModernBert
from searchlab.training.context import TrainingContext, TrainingPlan, embedder_plan
from searchlab.training.data.samplers import Random, TrainingBatch
from searchlab.training.data.token_store import PassageSplit, Splits, crop
from searchlab.training.new_networks import new_encoder
from searchlab.training.stage import Stage, mean_loss
from searchlab.training.train_request import WordTableOptions, setting

MASKINGS = ("token", "word", "span", "offset")

_HIDDEN_SHARE = 0.15
_SPAN_WORDS = 3  # on average
_SENTENCE_ENDS = (".", "?", "!", "。", "？", "！")


@dataclass
class Masker:
    """It makes the examples: which tokens are hidden, and which segments are paired."""

    checkpoint: Checkpoint
    masking: str
    pairs: bool  # for next-sentence prediction
    length: int

    def __post_init__(self) -> None:
        words = word_tokenizers.vocabulary(self.checkpoint.tokenizer)
        marks = [words.index(mark) for mark in (word_tokenizers.MASK, "<mask>") if mark in words]
        if not marks:
            raise SearchlabError(f"The model {self.checkpoint.name} has no token for a mask.")
        self._mask_token = marks[0]
        self._room = min(self.length, self.checkpoint.max_tokens) - 3
        self._starts_word = np.array(word_tokenizers.word_starts(words))
        self._ends_sentence = np.array([word_tokenizers.bare(w) in _SENTENCE_ENDS for w in words])
        self._opening, self._closing = TokenSplitter(self.checkpoint).frames("")

    def batch(self, split: PassageSplit, passages: Longs, random: Random) -> TrainingBatch:
        texts = [crop(split.store[passage], self._room, random) for passage in passages]
        is_random = random.random(len(texts)) < 0.5
        examples = [[text] for text in texts]
        if self.pairs:
            examples = [
                self._pair(split, *example, random)
                for example in zip(passages, texts, is_random, strict=True)
            ]
        tokens, mask = pad([_framed(parts, self._opening, self._closing) for parts in examples])
        if self.masking == "offset":
            places = self._places(examples, np.ones_like) - 1
            answers, visible = tokens.flat[places + 1], offset_mask(torch.from_numpy(mask)).numpy()
        else:
            places = self._places(examples, lambda text: self.choose(text, random))
            answers, visible = tokens.flat[places], mask
            tokens.flat[places] = self.disguise(answers, random)
        if not self.pairs:
            return TrainingBatch.of(mask.sum(), tokens, visible, places, answers)
        marks = len(self._opening) + len(self._closing)
        first_sizes = np.array([marks + len(parts[0]) for parts in examples])
        segments = (np.arange(mask.shape[1]) >= first_sizes[:, None]) & mask
        return TrainingBatch.of(
            mask.sum(), tokens, visible, places, answers, segments * 1, is_random * 1
        )

    def choose(self, text: Ints, random: Random) -> Bools:
        """About 15% of the tokens: single ones, whole words, or runs of words."""
        starts = np.ones(len(text), bool) if self.masking == "token" else self._starts_word[text]
        if self.masking == "span":
            starts &= random.random(len(text)) < 1 / _SPAN_WORDS
        starts[0] = True
        units = np.cumsum(starts) - 1
        is_chosen = random.random(units[-1] + 1) < _HIDDEN_SHARE
        if not is_chosen.any():
            is_chosen[random.integers(len(is_chosen))] = True
        chosen: Bools = is_chosen[units]
        return chosen

    def disguise(self, tokens: Longs, random: Random) -> Longs:
        """80% become the mask, 10% a random token, and 10% stay."""
        draws = random.random(len(tokens))
        others = random.integers(len(self._starts_word), size=len(tokens))
        return np.select([draws < 0.8, draws < 0.9], [self._mask_token, others], tokens)

    def _places(self, examples: list[list[Ints]], choose: Callable[[Ints], Array]) -> Longs:
        """Where the tokens that `choose` marks lie in the flattened batch."""
        unchosen = np.zeros_like(self._opening), np.zeros_like(self._closing)
        rows = [_framed(map(choose, parts), *unchosen) for parts in examples]
        return np.flatnonzero(pad(rows)[0])

    def _pair(
        self, split: PassageSplit, passage: int, text: Ints, is_random: bool, random: Random
    ) -> list[Ints]:
        """Cut a text at a sentence's end, and perhaps replace its second part by a random one."""
        ends = np.flatnonzero(self._ends_sentence[text[:-1]]) + 1
        cut = random.choice(ends) if len(ends) else random.integers(1, len(text))
        if not is_random:
            return [text[:cut], text[cut:]]
        others = random.choice(split.passages, 4)
        is_foreign = split.store.owners[others] != split.store.owners[passage]
        other = split.store[others[is_foreign.argmax()]]
        # Like a true second part, it starts at a sentence, and ends where a short text ends.
        starts = np.append(0, np.flatnonzero(self._ends_sentence[other[:-1]]) + 1)
        size = len(text) - cut
        if len(text) == split.store.lengths[passage]:
            start = starts[np.abs(len(other) - starts - size).argmin()]
            return [text[:cut], other[start:][: self._room - cut]]
        roomy = starts[starts <= max(len(other) - size, 0)]
        return [text[:cut], other[random.choice(roomy) :][:size]]


def _framed(parts: Iterable[Array], opening: Ints, closing: Ints) -> Ints:
    return np.concatenate([opening, *(piece for part in parts for piece in (part, closing))])


@dataclass(frozen=True)
class BertOptions(WordTableOptions):
    fine_tuning: ClassVar = {"rate": 1e-4}

    masking: str = setting("token", among=MASKINGS)
    next_sentence: bool = True
    length: int = setting(128, least=8)  # of the pieces of text


def plan(context: TrainingContext, options: BertOptions) -> TrainingPlan:
    new_model = partial(new_encoder, context, context.request.arch or "bert", options)
    checkpoint = context.parent or context.new_checkpoint(new_model)
    if checkpoint.architecture.pretraining != "bert":
        raise UsageError(f"The model {checkpoint.name} is no BERT.")
    embedder = load_embedder(checkpoint, "")
    stage = pretraining(context, checkpoint, embedder, options, context.splits(checkpoint, 200))
    head = cast(MaskedLanguageModel, stage.objective).stored_head
    published = read_published(checkpoint.weights)
    for name, tensor in head().items():
        if name in published and published[name].shape == tensor.shape:
            tensor.copy_(published[name])
    return embedder_plan(checkpoint, embedder, [stage], head)


def pretraining(
    context: TrainingContext,
    checkpoint: Checkpoint,
    embedder: Embedder,
    options: BertOptions,
    splits: Splits,
) -> Stage:
    bert = cast(Bert | ModernBert, embedder.encoder)
    objective = bert.pretraining()
    with torch.no_grad():  # It starts as a model of the tokens' frequencies.
        objective.token_bias.copy_(splits.training.store.log_frequencies(bert.settings.vocabulary))
        # The table is the output matrix too, and given word vectors may be far longer than BERT's.
        objective.norm.weight.fill_(min(0.05 / bert.tokens.weight.std().item(), 1))
    pairs = options.next_sentence and checkpoint.outline.segments > 1
    masker = Masker(checkpoint, options.masking, pairs, options.length)
    frozen = ("bert.tokens.",) * options.freeze + ("pooler.", "next_sentence.") * (not pairs)
    training, validation = (
        split.sampler(masker.batch, options.batch_tokens, context.request.seed, options.length)
        for split in splits
    )
    return Stage(
        "pretraining",
        objective,
        training,
        mean_loss(objective, validation),
        lr_scale=lambda name: float(not name.startswith(frozen)),
    )
