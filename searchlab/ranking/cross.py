"""`cross`: a cross-encoder reads the query and a document's best passage together."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from searchlab.encoding.names import DEFAULT_CROSS_ENCODER, full_name
from searchlab.ranking.batch import Batch
from searchlab.ranking.excerpts import best_place
from searchlab.ranking.reading import Reader, Reading

if TYPE_CHECKING:
    from searchlab.encoding.cross_encoder import CrossEncoder


@dataclass(frozen=True)
class Cross(Reader):
    name: ClassVar[str] = "cross"

    def encoder(self) -> "CrossEncoder":
        from searchlab.encoding.cross_encoder import load_cross_encoder

        return load_cross_encoder(full_name(self.model or DEFAULT_CROSS_ENCODER))

    def read(self, batch: Batch, row: int, ordinals: list[int]) -> dict[int, Reading]:
        encoder = self.encoder()
        if (query := encoder.query(batch.texts[row])) is None:
            return {}
        passages = {}
        for ordinal, own in zip(ordinals, batch.snapshot.documents_at(ordinals), strict=True):
            locate = partial(best_place, batch, row, ordinal, own.text)
            if found := encoder.passage(query, own.title, own.text, locate):
                passages[ordinal] = found
        scores = encoder.score(query, [text for text, _ in passages.values()], batch.threads)
        return {
            ordinal: Reading(score, span, {})
            for (ordinal, (_, span)), score in zip(passages.items(), scores.tolist(), strict=True)
        }
