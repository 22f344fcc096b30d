"""What the judging routes take, and the shapes of their replies."""

from pydantic import Field

from searchlab import Grade, Pending, Standing
from searchlab.server.schemas import Schema, Spec

MAX_POOLED = 12


class PoolQuery(Schema):
    ranker: list[Spec] = Field([], max_length=MAX_POOLED)
    """Default: those that the index is judged for."""
    count: int = Field(1, ge=1, le=100)


class NextReply(Schema):
    pending: list[Pending]
    standing: Standing
    command: str
    """It compares these rankers by the grades."""


class PooledRankers(Schema):
    rankers: list[Spec] = Field(min_length=1, max_length=MAX_POOLED)
    """The first is the baseline."""


class QueriesToAdd(Schema):
    queries: list[str] | dict[str, str]
    """Texts, or texts by their ids."""


class Loaded(Schema):
    added: int
    """How many were new."""
    warnings: list[str]


class Added(Loaded):
    ids: list[str]


class NewGrade(Schema):
    query_id: str
    document_id: str
    grade: int = Field(ge=0, le=2, strict=True)
    version: str | None = None
    """As `next` or `grades` gave it. If the document has changed since, it will come again. If its
    grade has, the status is 409."""


class GradeListing(Schema):
    query_id: str | None = None
    start: int = Field(0, ge=0, le=1 << 31)
    count: int = Field(50, ge=1, le=1 << 31)


class Undone(Schema):
    undone: Grade | None
