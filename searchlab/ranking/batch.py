"""TEMPORARY: the old names, until search/ and jobs/ have moved to QueryBatch."""

from typing import Any

from searchlab.ranking.query_batch import QueryBatch, has_letter_or_digit

__all__ = ["Batch", "has_letter_or_digit"]


class Batch(QueryBatch):
    def __init__(self, *args: Any, picture: Any = None, **options: Any) -> None:
        super().__init__(*args, **options)
        self._part = picture

    def afresh(self) -> "Batch":
        return self

    def guided_by(self, stored: Any) -> QueryBatch:
        self._guides = tuple(dict.fromkeys([*self._guides, stored]))
        return self
