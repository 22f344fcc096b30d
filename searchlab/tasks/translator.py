"""A text in, and a text out."""

import io
import logging
import warnings
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from tokenizers import Tokenizer

from searchlab.arrays import Floats, Ints
from searchlab.checkpoints.generator_tokenizers import END_TOKEN, START_TOKEN, text_of, tokens_of
from searchlab.checkpoints.word_tokenizers import MASK, SPECIAL
from searchlab.encoders.passages import pad
from searchlab.errors import SearchlabError, UsageError, install_hint
from searchlab.ingest.example_forms import Example
from searchlab.messages import printable
from searchlab.models.encoder_decoder import EncoderDecoder, load_translator
from searchlab.models.weight_files import WEIGHTS
from searchlab.tasks.generators import Decoding, read_tokenizer, save_generator
from searchlab.tasks.measures import bleu
from searchlab.tasks.task import Metrics, Prediction, Task, TaskFolder, warn_of_cut

log = logging.getLogger(__name__)

_CELL_INCHES = 0.3
# The first is matplotlib's own. It has no Chinese, which the others have.
_FONTS = ("DejaVu Sans", "Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "PingFang SC")


class Alignment(NamedTuple):
    source: list[str]
    target: list[str]
    weights: Floats  # (target, source)


class Translator(Task):
    kind = "translator"
    generates = True
    module: EncoderDecoder
    denoises = False  # It fills in each [MASK] of its input.

    def __init__(self, module: EncoderDecoder, tokenizer: Tokenizer) -> None:
        self.module, self.tokenizer = module, tokenizer
        self.max_tokens = module.settings.max_tokens

    @classmethod
    def load(cls, folder: TaskFolder) -> Self:
        module = load_translator(folder.config, folder.path / WEIGHTS)
        tokenizer = read_tokenizer(folder.name, folder.path, module.settings.vocabulary)
        translator = cls(module, tokenizer)
        translator.denoises = folder.recorded["denoises"]
        return translator

    def save(self, folder: Path) -> None:
        config = self.module.settings.to_config() | self.description(denoises=self.denoises)
        save_generator(folder, config, self.tokenizer, self.module.state_dict())

    def framed(self, text: str) -> Ints:
        """The text's tokens between the start and end marks, not yet cut to the model's limit."""
        first, *others = text.split(MASK) if self.denoises else [text]
        parts = [[START_TOKEN], tokens_of(self.tokenizer, first.strip())]
        for part in others:
            parts += [[SPECIAL.index(MASK)], tokens_of(self.tokenizer, part.strip())]
        return np.concatenate([*parts, [END_TOKEN]]).astype(np.int32)

    def predict(self, examples: Sequence[Example], decoding: Decoding) -> list[Prediction]:
        written = self._generate(self._sources([e.texts[0] for e in examples]), decoding)
        return [{"text": self._text(tokens).strip()} for tokens in written]

    def score(self, examples: Sequence[Example], decoding: Decoding) -> Metrics:
        translations = [found["text"] for found in self.predict(examples, decoding)]
        return {"bleu": bleu(translations, [(e.targets or ("",))[0] for e in examples])}

    @torch.no_grad()
    def align(self, text: str, decoding: Decoding) -> Alignment:
        """The attention over the source, for each token of the translation."""
        [source] = self._sources([text])
        [target] = self._generate([source], decoding)
        tokens, mask = self.on_device(pad([source]))
        cache = self.module.start(self.module.encode(tokens, mask), mask)
        weights = self.module.alignment(tokens.new_tensor([[START_TOKEN, *target]]), cache)
        if weights is None:
            raise UsageError("This translator has no attention to draw.")
        names = ([text_of(self.tokenizer, [n]) for n in side] for side in (source, target))
        return Alignment(next(names), [*next(names), SPECIAL[END_TOKEN]], weights[0].cpu().numpy())

    def _text(self, tokens: list[int]) -> str:
        return text_of(self.tokenizer, [token for token in tokens if token != START_TOKEN])

    def _sources(self, texts: Sequence[str]) -> list[Ints]:
        whole = [self.framed(text) for text in texts]
        warn_of_cut(sum(len(tokens) > self.max_tokens for tokens in whole), self.max_tokens)
        return [np.delete(tokens, slice(self.max_tokens - 1, -1)) for tokens in whole]

    def _generate(self, sources: Sequence[Ints], decoding: Decoding) -> list[list[int]]:
        def run(batch: list[Ints]) -> list[list[int]]:
            padded = pad(batch)
            tokens, mask = self.on_device(padded)
            cache = self.module.start(self.module.encode(tokens, mask), mask)
            sizes = mask.sum(1) - 2
            limits = 3 * sizes + 10
            if decoding.max_tokens:
                limits = torch.full_like(sizes, min(decoding.max_tokens, 4 * self.max_tokens))
            # A blank text's translation is blank.
            search = self.module.step, tokens[:, :1], cache, END_TOKEN, limits * (sizes > 0)
            return decoding.generate(*search, batch_seed=zlib.crc32(padded[0].tobytes()))

        return self.in_batches(run, sources)


def draw_alignment(alignment: Alignment, path: Path) -> None:
    try:
        from matplotlib import font_manager
        from matplotlib.figure import Figure
    except ModuleNotFoundError:
        raise SearchlabError(f"Drawing needs {install_hint('plot')}.") from None
    rows, columns = alignment.weights.shape
    cell = min(_CELL_INCHES, 30 / max(rows, columns))
    figure = Figure((cell * columns + 1, cell * rows + 1))
    axes = figure.subplots()
    axes.imshow(alignment.weights, cmap="Blues", vmin=0, vmax=1)
    source, target = ([printable(word).strip() for word in side] for side in alignment[:2])
    fonts = [font for font in _FONTS if font in font_manager.get_font_names()]
    style: dict[str, Any] = {"fontfamily": fonts, "parse_math": False, "fontsize": 33 * cell}
    axes.xaxis.tick_top()
    axes.set_xticks(range(columns), source, rotation=60, ha="left", rotation_mode="anchor", **style)
    axes.set_yticks(range(rows), target, **style)
    image = io.BytesIO()
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        figure.savefig(image, format="png", dpi=120, bbox_inches="tight")
    if any("Glyph" in str(warning.message) for warning in complaints):
        log.warning("No font here has all of the characters; for Chinese, install Noto Sans CJK.")
    try:
        path.write_bytes(image.getvalue())
    except OSError as error:
        raise SearchlabError(f"Cannot write {path}: {error.strerror}.") from None
