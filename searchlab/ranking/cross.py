"""`cross`: a cross-encoder reads the query and a document's best passage together."""

from typing import TYPE_CHECKING

from searchlab.checkpoints.names import DEFAULT_CROSS_ENCODER, full_name
from searchlab.ranking.reranker import PairReranker

if TYPE_CHECKING:
    from searchlab.encoders.cross_encoder import CrossEncoder


class Cross(PairReranker):
    def scorer(self) -> "CrossEncoder":
        from searchlab.encoders.cross_encoder import load_cross_encoder

        return load_cross_encoder(full_name(self.model or DEFAULT_CROSS_ENCODER))
