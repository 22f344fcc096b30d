"""`cross`: a cross-encoder reads the query and a document's best passage together."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from searchlab.checkpoints.names import DEFAULT_CROSS_ENCODER, full_name
from searchlab.ranking.candidate_reader import PairReader

if TYPE_CHECKING:
    from searchlab.encoders.cross_encoder import CrossEncoder


@dataclass(frozen=True)
class Cross(PairReader):
    name: ClassVar[str] = "cross"

    def scorer(self) -> "CrossEncoder":
        from searchlab.encoders.cross_encoder import load_cross_encoder

        return load_cross_encoder(full_name(self.model or DEFAULT_CROSS_ENCODER))
