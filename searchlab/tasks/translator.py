"""A text in, and a text out."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from tokenizers import Tokenizer

from searchlab.arrays import Floats, Ints
from searchlab.checkpoints.generator_tokenizers import END_TOKEN, START_TOKEN, text_of, tokens_of
from searchlab.checkpoints.word_tokenizers import MASK, SPECIAL
from searchlab.encoders.passages import pad
from searchlab.errors import UsageError
from searchlab.ingest.example_forms import Example
from searchlab.models.encoder_decoder import EncoderDecoder
from searchlab.models.translators import load_translator, translator_config
from searchlab.models.weight_files import WEIGHTS
from searchlab.tasks.decoding_options import Decoding
from searchlab.tasks.measures import bleu
from searchlab.tasks.task import Metrics, Prediction, Task, TaskFolder, warn_of_cut
from searchlab.tasks.writers import read_tokenizer, save_writer


class Alignment(NamedTuple):
    source: list[str]
    target: list[str]
    weights: Floats  # (target, source)


class Translator(Task):
    kind = "translator"
    writes = True
    module: EncoderDecoder

    def __init__(self, module: EncoderDecoder, tokenizer: Tokenizer, denoises: bool) -> None:
        """One that `denoises` fills in each [MASK] of its input."""
        self.module, self.tokenizer, self.denoises = module, tokenizer, denoises
        self.max_tokens = module.settings.max_tokens

    @classmethod
    def load(cls, folder: TaskFolder) -> Self:
        module = load_translator(folder.config, folder.path / WEIGHTS)
        tokenizer = read_tokenizer(folder, module.settings.vocabulary)
        return cls(module, tokenizer, folder.described["denoises"])

    def save(self, folder: Path) -> None:
        config = translator_config(self.module.settings) | self.description(denoises=self.denoises)
        save_writer(folder, config, self.tokenizer, self.module.state_dict())

    def framed(self, text: str) -> Ints:
        """Between its two marks, and not yet cut to what the model reads."""
        first, *others = text.split(MASK) if self.denoises else [text]
        parts = [[START_TOKEN], tokens_of(self.tokenizer, first.strip())]
        for part in others:
            parts += [[SPECIAL.index(MASK)], tokens_of(self.tokenizer, part.strip())]
        return np.concatenate([*parts, [END_TOKEN]]).astype(np.int32)

    def predict(self, examples: Sequence[Example], decoding: Decoding) -> list[Prediction]:
        written = self._write(self._sources([own.texts[0] for own in examples]), decoding)
        return [{"text": self._text(tokens).strip()} for tokens in written]

    def score(self, examples: Sequence[Example], decoding: Decoding) -> Metrics:
        translations = [own["text"] for own in self.predict(examples, decoding)]
        return {"bleu": bleu(translations, [(own.targets or ("",))[0] for own in examples])}

    @torch.no_grad()
    def align(self, text: str, decoding: Decoding) -> Alignment:
        """Where it looked as it wrote each token of its translation."""
        [source] = self._sources([text])
        [target] = self._write([source], decoding)
        tokens, mask = (torch.from_numpy(own).to(self.device) for own in pad([source]))
        cache = self.module.start(self.module.encode(tokens, mask), mask)
        weights = self.module.alignment(tokens.new_tensor([[START_TOKEN, *target]]), cache)
        if weights is None:
            raise UsageError("This translator has no attention to draw.")
        names = ([text_of(self.tokenizer, [n]) for n in own] for own in (source, target))
        return Alignment(next(names), [*next(names), SPECIAL[END_TOKEN]], weights[0].cpu().numpy())

    def _text(self, tokens: list[int]) -> str:
        return text_of(self.tokenizer, [own for own in tokens if own != START_TOKEN])

    def _sources(self, texts: Sequence[str]) -> list[Ints]:
        whole = [self.framed(text) for text in texts]
        warn_of_cut(sum(len(own) > self.max_tokens for own in whole), self.max_tokens)
        return [np.delete(own, slice(self.max_tokens - 1, -1)) for own in whole]

    def _write(self, sources: Sequence[Ints], decoding: Decoding) -> list[list[int]]:
        def run(batch: list[Ints]) -> list[list[int]]:
            padded = pad(batch)
            tokens, mask = (torch.from_numpy(own).to(self.device) for own in padded)
            cache = self.module.start(self.module.encode(tokens, mask), mask)
            sizes = mask.sum(1) - 2
            limits = 3 * sizes + 10
            if decoding.max_tokens:
                limits = torch.full_like(sizes, min(decoding.max_tokens, 4 * self.max_tokens))
            # A blank text's translation is blank.
            search = self.module.step, tokens[:, :1], cache, END_TOKEN, limits * (sizes > 0)
            return decoding.write(*search, salt=zlib.crc32(padded[0].tobytes()))

        return self.in_batches(run, sources)
