"""The tokenizers of the models that write text, which must keep its case and its spaces."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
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

from searchlab.arrays import Ints
from searchlab.checkpoints.stored_tokenizer import PIECE, read_tokenizer
from searchlab.checkpoints.word_tokenizers import END, SPECIAL, START, UNKNOWN
from searchlab.errors import SearchlabError

KINDS = ("bytes", "words")
START_TOKEN, END_TOKEN = SPECIAL.index(START), SPECIAL.index(END)

# A bracket stands alone, so that "[SEP]" in a text is not the special token.
_WORD = r"\n|\[|[^\s\[]+"


def train_writing_tokenizer(kind: str, texts: Iterable[str], size: int) -> Tokenizer:
    """`bytes` is GPT-2's BPE, which spells anything. `words` takes what lies between spaces."""
    pieces = (piece[0] for text in texts for piece in PIECE.finditer(text))
    tokenizer = _byte_pairs(pieces, size) if kind == "bytes" else _words(pieces, size)
    tokenizer.post_processor = processors.BertProcessing((END, END_TOKEN), (START, START_TOKEN))
    return tokenizer


def read_writing_tokenizer(model: str, folder: Path) -> Tokenizer:
    if not (folder / "tokenizer.json").exists():
        raise SearchlabError(f"The model {model} has no tokenizer.json.")
    tokenizer = read_tokenizer(model, folder)
    tokenizer.encode_special_tokens = True  # "<|endoftext|>" in a text stays text.
    return tokenizer


def tokens_of(tokenizer: Tokenizer, text: str) -> Ints:
    pieces = (
        tokenizer.encode(run[0], add_special_tokens=False).ids for run in PIECE.finditer(text)
    )
    return np.concatenate([np.empty(0, np.int32), *(np.array(ids, np.int32) for ids in pieces)])


def text_of(tokenizer: Tokenizer, tokens: Sequence[int]) -> str:
    text: str = tokenizer.decode(list(tokens))
    # A word table's decoder puts spaces between its words, but none before the first.
    return " " + text if text and isinstance(tokenizer.model, models.WordLevel) else text


def _byte_pairs(texts: Iterable[str], size: int) -> Tokenizer:
    def around(model: models.Model) -> Tokenizer:
        tokenizer = Tokenizer(model)
        tokenizer.normalizer = normalizers.NFC()
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
        tokenizer.decoder = decoders.ByteLevel()
        return tokenizer

    draft = around(models.BPE())
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=2,
        special_tokens=list(SPECIAL),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    draft.train_from_iterator(texts, trainer)
    return around(draft.model)  # The draft has the special tokens registered.


def _words(texts: Iterable[str], size: int) -> Tokenizer:
    normalizer = normalizers.NFC()
    splitter = pre_tokenizers.Split(Regex(_WORD), "removed", invert=True)
    counts: Counter[str] = Counter()
    for text in texts:
        counts.update(word for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text)))
    words = [*SPECIAL, *sorted(counts, key=lambda word: (-counts[word], word))][:size]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, UNKNOWN))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    return tokenizer
