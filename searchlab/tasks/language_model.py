"""A GPT: it continues a text, and says how likely one is."""

import logging
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from tokenizers import Tokenizer
from torch.nn import functional

from searchlab.arrays import Ints
from searchlab.checkpoints.generator_tokenizers import text_of, tokens_of
from searchlab.encoders.passages import pad
from searchlab.encoders.windows import unknown_token
from searchlab.errors import SearchlabError
from searchlab.ingest.example_forms import Example
from searchlab.models.gpt import Gpt, GptSettings
from searchlab.models.weight_files import weights_in
from searchlab.tasks.generators import Decoding, read_tokenizer, save_generator
from searchlab.tasks.task import Metrics, Prediction, Task, TaskFolder, warn_of_cut

log = logging.getLogger(__name__)

_NEW_TOKENS = 40
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")


class LanguageModel(Task):
    kind = "gpt"
    generates = True
    module: Gpt

    def __init__(self, module: Gpt, tokenizer: Tokenizer) -> None:
        self.module, self.tokenizer = module, tokenizer
        self.positions, self.end = module.settings.positions, module.settings.end

    @classmethod
    def load(cls, folder: TaskFolder) -> Self:
        settings = GptSettings.from_config(folder.config, folder.name)
        tokenizer = read_tokenizer(folder.name, folder.path, settings.vocabulary)
        return cls(settings.load(weights_in(folder.path)), tokenizer)

    def save(self, folder: Path) -> None:
        config = self.module.settings.to_config() | self.description()
        save_generator(folder, config, self.tokenizer, self.module.stored_weights())

    def tokens(self, text: str) -> Ints:
        return tokens_of(self.tokenizer, text)

    @torch.no_grad()
    def predict(self, examples: Sequence[Example], decoding: Decoding) -> list[Prediction]:
        """One at a time, since a text's positions count from its own start."""
        wanted = decoding.max_tokens or _NEW_TOKENS
        room = self.positions - min(wanted, self.positions // 2)
        prompts = [[self.end, *self.tokens(example.texts[0]).tolist()] for example in examples]
        warn_of_cut(sum(len(prompt) > room for prompt in prompts), room)
        predictions, is_short = [], False
        for number, prompt in enumerate(prompts):
            tokens = torch.tensor([prompt[-room:]], device=self.device)
            limit = min(wanted, self.positions - tokens.shape[1] + 1)
            limits = tokens.new_tensor([limit])
            [written] = decoding.generate(self.module.step, tokens, {}, self.end, limits, number)
            is_short |= len(written) == limit < (decoding.max_tokens or 0)
            predictions.append({"text": text_of(self.tokenizer, written)})
        if is_short:
            log.warning("The model stopped at the end of its %d positions.", self.positions)
        return predictions

    def score(self, examples: Sequence[Example], decoding: Decoding) -> Metrics:
        """Per word, whatever the tokens. A line's end counts as a word, as it does in PTB."""
        texts = [text for example in examples if (text := example.texts[0].strip())]
        if not texts:
            raise SearchlabError("The input holds no text to score.")
        streams = [np.concatenate([[self.end], self.tokens(text), [self.end]]) for text in texts]
        if unknown := np.sum(np.concatenate(streams) == unknown_token(self.tokenizer)):
            log.warning(
                "%d words are unknown, and count as one, which flatters the model.", unknown
            )
        windows = [window for tokens in streams for window in self._windows(tokens)]
        surprise = -sum(self.log_likelihoods(windows))
        return {"perplexity": math.exp(min(surprise / sum(map(count_words, texts)), 700))}

    def log_likelihoods(
        self, texts: Sequence[tuple[Ints, Ints]], threads: int | None = None
    ) -> list[float]:
        """Of each continuation, given a prefix that is not empty. Both must fit the positions."""

        def run(inputs: list[Ints]) -> list[float]:
            rows, _ = self.on_device(pad(inputs))
            tokens, is_counted = rows[..., 0], rows[:, 1:, 1].bool()
            logits = self.module.logits(self.module(tokens[:, :-1])[is_counted])
            losses = functional.cross_entropy(logits, tokens[:, 1:][is_counted], reduction="none")
            return [-row.sum().item() for row in torch.split(losses, is_counted.sum(1).tolist())]

        inputs = [
            np.column_stack([np.concatenate(both), np.repeat([0, 1], list(map(len, both)))])
            for both in texts
        ]
        return self.in_batches(run, inputs, threads)

    def _windows(self, tokens: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Prefixes and continuations. After the first, a prefix fills half of the positions."""
        done = 1
        while done < len(tokens):
            start = max(done - self.positions // 2, 0)
            end = start + self.positions + 1
            yield tokens[start:done], tokens[done:end]
            done = end


def count_words(text: str) -> int:
    """Chinese and Japanese have no spaces, so each of their characters is a word."""
    return sum(len(words) + 1 for line in text.split("\n") if (words := _WORD.findall(line)))
