"""`cross`: a cross-encoder reads the query and a document's best passage together."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from searchlab.encoding.names import DEFAULT_CROSS_ENCODER, full_name
from searchlab.ranking.reading import PairReader

if TYPE_CHECKING:
    from searchlab.encoding.cross_encoder import CrossEncoder


@dataclass(frozen=True)
class Cross(PairReader):
    name: ClassVar[str] = "cross"

    def scorer(self) -> "CrossEncoder":
        from searchlab.encoding.cross_encoder import load_cross_encoder

        return load_cross_encoder(full_name(self.model or DEFAULT_CROSS_ENCODER))
