"""A model behind an endpoint. Its tokenizer is unknown, so passages are measured in bytes."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from searchlab.arrays import Floats
from searchlab.encoders.compute_options import ComputeOptions
from searchlab.encoders.encoder import (
    REMOTE,
    Batches,
    EmbeddingModel,
    Encoder,
    Passage,
    TextSplitter,
)
from searchlab.endpoints.address import Endpoint, parse_endpoint
from searchlab.endpoints.client import FEW_TRIES, TRIES, Client, in_flight
from searchlab.endpoints.embeddings import accepts_batch, dimensions_of, embed_texts
from searchlab.endpoints.faults import EndpointError, TooLongError, may_be_too_much
from searchlab.ingest.fields import whole_characters
from searchlab.ingest.parts import TextPart
from searchlab.ingest.sections import last_ending
from searchlab.threads import outside_python

log = logging.getLogger(__name__)

# In most scripts a token stands for three to five bytes of UTF-8, though for one to five letters.
_TOKEN_BYTES = 4
_PASSAGE_BYTES = 1000
_BATCH_TEXTS = 31  # With the probe that is 32, the most that some servers take.
_LEAST_CHARACTERS = 32  # A server that calls this too long has another fault.


@dataclass(frozen=True)
class RemoteInput:
    text: str

    def __len__(self) -> int:
        return -(-len(self.tobytes()) // _TOKEN_BYTES)

    def tobytes(self) -> bytes:
        return self.text.encode()


class RemoteModel(EmbeddingModel):
    """Its folder is one of `current_revision`."""

    def fingerprint(self) -> str:
        return self.folder.name

    stamp = remembered_fingerprint = fingerprint

    def files(self) -> list[Path]:
        return []

    @property
    def max_tokens(self) -> int:
        return self.splitter().room // _TOKEN_BYTES

    @property
    def backend(self) -> str:
        return REMOTE

    def splitter(self) -> "ByteSplitter":
        return ByteSplitter(parse_endpoint(self.name).passage_bytes or _PASSAGE_BYTES)

    def encoder(self, options: ComputeOptions, for_queries: bool = False) -> "RemoteEncoder":
        return RemoteEncoder(parse_endpoint(self.name), self.fingerprint(), for_queries)


class ByteSplitter(TextSplitter[RemoteInput]):
    """A passage ends with a paragraph or a sentence where it can, so passages need no overlap."""

    knows_tokens = False

    def __init__(self, room: int) -> None:
        self.room = room

    def split(self, parts: Iterable[TextPart]) -> Iterator[Iterator[Passage[RemoteInput]]]:
        return map(self._passages, parts)

    def blank(self) -> Passage[RemoteInput]:
        return Passage(RemoteInput("."), 0, 0)  # Servers refuse an empty text.

    def query(self, text: str) -> tuple[RemoteInput | None, bool]:
        end = _natural_end(text := whole_characters(text).strip(), 0, self.room)
        return RemoteInput(text[:end].rstrip()) if text else None, end < len(text)

    def _passages(self, part: TextPart) -> Iterator[Passage[RemoteInput]]:
        whole = f"{part.title} {part.text}".strip()
        text_start = len(whole) - len(part.text.rstrip())
        # A long title gets a quarter of each passage, and its rest is read like text.
        start = _natural_end(whole[: max(text_start, 0)], 0, self.room // 4)
        heading = whole[:start].strip()
        room = self.room - len(heading.encode()) - bool(heading)
        if heading and start == len(whole):
            yield Passage(RemoteInput(heading), 0, 0)
        while start < len(whole):
            end = _natural_end(whole, start, room)
            if body := whole[start:end].strip():
                text = RemoteInput(f"{heading} {body}".lstrip())
                yield Passage(text, max(start - text_start, 0), max(end - text_start, 0))
            start = end


def _natural_end(text: str, start: int, most_bytes: int) -> int:
    fitting = text[start : start + most_bytes].encode()[:most_bytes].decode(errors="ignore")
    if (limit := start + len(fitting)) == len(text):
        return limit
    return last_ending(text, (start + limit) // 2, limit) or limit


class RemoteEncoder(Encoder[RemoteInput]):
    precision = REMOTE  # The server chooses it.

    def __init__(self, endpoint: Endpoint, fingerprint: str, for_queries: bool) -> None:
        self._client = Client(endpoint, FEW_TRIES if for_queries else TRIES)
        self._prompt = endpoint.query_prompt if for_queries else endpoint.document_prompt
        self._fingerprint, self.dimensions = fingerprint, dimensions_of(fingerprint)
        self._batch_texts = _BATCH_TEXTS  # that fit beside the probe, as far as is known
        self._has_warned = False

    def batches(self, inputs: Sequence[RemoteInput]) -> Batches:
        def request(start: int) -> Floats:
            return self._embed([item.text for item in inputs[start : start + _BATCH_TEXTS]])

        with closing(in_flight(request, range(0, len(inputs), _BATCH_TEXTS))) as replies:
            for start, vectors in replies:
                yield start + np.arange(len(vectors)), vectors

    def encode_queries(self, queries: Sequence[RemoteInput]) -> Iterator[Floats]:
        """Together, since the server's rounding varies with other clients' requests anyway."""
        with outside_python.get()():
            return iter(self.encode(queries))

    def _embed(self, texts: list[str]) -> Floats:
        """What the server finds too much is halved: first the batch, and then the text."""
        if not 0 < (most := self._batch_texts) < len(texts):
            try:
                prompted = [self._prompt + text for text in texts]
                return embed_texts(self._client, prompted, self._fingerprint, singly=not most)
            except EndpointError as error:
                if not may_be_too_much(error):
                    raise
                if most and not accepts_batch(self._client, len(texts) + 1):
                    self._batch_texts = min(self._batch_texts, len(texts) // 2)
                    return self._embed(texts)
                is_short = len(texts) == 1 and len(texts[0]) < _LEAST_CHARACTERS
                if is_short or not isinstance(error, TooLongError):
                    raise
        if middle := len(texts) // 2:
            return np.vstack([self._embed(texts[:middle]), self._embed(texts[middle:])])
        return self._embed_in_halves(texts[0])

    def _embed_in_halves(self, text: str) -> Floats:
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "The endpoint finds some passages too long, so each gets the mean of its pieces' "
                "vectors; for shorter ones, add ?passage=BYTES to its address."
            )
        cut = last_ending(text, len(text) // 3, 2 * len(text) // 3) or len(text) // 2
        halves = [text[:cut].strip(), text[cut:].strip()]
        total = np.array(list(map(len, halves)), np.float32) @ self._embed(halves)
        mean: Floats = total[None] / np.linalg.norm(total)
        return mean
