"""The tokenizers of searchlab's own models. They fold case, and take Chinese by the character.

Those of the models that write text are in `generator_tokenizers.py`.
"""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from tokenizers import (
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

PAD, UNKNOWN, START, END, MASK = SPECIAL = "[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"
KINDS = ("wordpiece", "bpe", "unigram", "words")

CONTINUES = "##"
_LEAST_COUNT = 2
_MAX_WORD_CHARACTERS = 100
_REPEATS = 10_000
# These scripts put no spaces between words, and WordPiece gives up on a run as long as a sentence.
_UNSPACED = r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Hiragana}\p{Katakana}]"


def word_tokenizer(words: Iterable[str]) -> Tokenizer:
    numbers = {word: number for number, word in enumerate(dict.fromkeys([*SPECIAL, *words]))}
    return _finish(models.WordLevel(numbers, UNKNOWN), marks_starts=False)


def train_tokenizer(kind: str, texts: Iterable[str], size: int) -> Tokenizer:
    """The same texts give the same tokenizer. Its alphabet may take it past `size`."""
    splitter = word_tokenizer([]) if kind == "words" else _finish(models.BPE(), marks_starts=False)
    counts = count_words(texts, splitter)
    if kind == "words":
        common = sorted(counts, key=lambda word: (-counts[word], word))[: size - len(SPECIAL)]
        return word_tokenizer(word for word in common if counts[word] >= _LEAST_COUNT)
    # The trainers count words again, so this spares them the splitting and normalising.
    words = (
        f"{word} " * min(left, _REPEATS)
        for word, count in sorted(counts.items())
        for left in range(count, 0, -_REPEATS)
    )
    draft = Tokenizer(
        {"wordpiece": models.WordPiece, "bpe": models.BPE, "unigram": models.Unigram}[kind]()
    )
    draft.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    options: dict[str, Any] = {
        "vocab_size": size,
        "show_progress": False,
        "special_tokens": list(SPECIAL),
    }
    if kind == "wordpiece":
        # Ties go by these pieces' numbers, which the trainer would give out in a random order.
        inner = sorted({CONTINUES + letter for word in counts for letter in word[1:]})
        options["special_tokens"] = [*SPECIAL, *inner]
        draft.train_from_iterator(
            words, trainers.WordPieceTrainer(min_frequency=_LEAST_COUNT, **options)
        )
        return _finish(models.WordPiece(draft.get_vocab(), unk_token=UNKNOWN), marks_starts=False)
    draft.pre_tokenizer = pre_tokenizers.Sequence([draft.pre_tokenizer, pre_tokenizers.Metaspace()])
    if kind == "bpe":
        draft.train_from_iterator(words, trainers.BpeTrainer(min_frequency=_LEAST_COUNT, **options))
        draft.model.unk_token = UNKNOWN
        return _finish(draft.model, marks_starts=True)
    options["vocab_size"] = max(size, len({*"".join(counts)}) + len(SPECIAL) + 1)
    draft.train_from_iterator(words, trainers.UnigramTrainer(unk_token=UNKNOWN, **options))
    # The trainer sums in a random order, so round its scores and sort its pieces.
    pieces = json.loads(draft.to_str())["model"]["vocab"][len(SPECIAL) :]
    rarest = min((score for piece, score in pieces if len(piece) > 1), default=-20)
    scored = sorted((piece, round(max(score, rarest), 2)) for piece, score in pieces)
    model = models.Unigram([*((token, 0.0) for token in SPECIAL), *scored], SPECIAL.index(UNKNOWN))
    return _finish(model, marks_starts=True)


def vocabulary(tokenizer: Tokenizer) -> list[str]:
    return [tokenizer.id_to_token(number) or "" for number in range(tokenizer.get_vocab_size())]


def word_starts(tokens: Sequence[str]) -> list[bool]:
    """Whether each token of a vocabulary begins a word."""
    marked = [token.startswith(("▁", "Ġ")) for token in tokens]
    return marked if sum(marked) > 2 else [not token.startswith(CONTINUES) for token in tokens]


def bare(token: str) -> str:
    """A token without the sign that marks the start of a word."""
    return token.lstrip("▁Ġ")


def count_words(texts: Iterable[str], splitter: Tokenizer) -> Counter[str]:
    """Only the distinct runs between spaces go through the tokenizer's own steps."""
    runs: Counter[str] = Counter()
    for text in texts:
        runs.update(text.split())
    counts: Counter[str] = Counter()
    for run, count in runs.items():
        for word, _ in splitter.pre_tokenizer.pre_tokenize_str(
            splitter.normalizer.normalize_str(run)
        ):
            if len(word) <= _MAX_WORD_CHARACTERS:
                counts[word] += count
    return counts


def _finish(model: models.Model, marks_starts: bool) -> Tokenizer:
    """The special tokens are not registered, so "[MASK]" in a document stays text."""
    tokenizer = Tokenizer(model)
    # Thai's vowels and Japanese voicing marks would go with the accents.
    tokenizer.normalizer = normalizers.BertNormalizer(strip_accents=False)
    run = Regex(_UNSPACED if isinstance(model, models.WordLevel) else _UNSPACED + "{1,32}")
    steps = [
        pre_tokenizers.BertPreTokenizer(),
        pre_tokenizers.Split(run, "isolated"),
        *[pre_tokenizers.Metaspace()] * marks_starts,
    ]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.decoder = decoders.Metaspace() if marks_starts else decoders.WordPiece()
    marks = [(token, SPECIAL.index(token)) for token in (END, START)]
    tokenizer.post_processor = processors.BertProcessing(*marks)
    return tokenizer
