"""What requests may hold, and how replies are written."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Annotated, Any, get_origin

from fastapi.exceptions import RequestValidationError
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from starlette.datastructures import QueryParams
from starlette.responses import JSONResponse

from searchlab import Grade, Hit, IndexInfo, Pending, Standing

MAX_K = 1000
MAX_RANKERS = 4
MAX_POOLED = 12
MAX_TEXTS = 256
MAX_EMBEDDED = 100_000  # characters of one text
MAX_TEXT = 1_000_000

Spec = Annotated[str, Field(max_length=1000)]


class Reply(JSONResponse):
    def render(self, content: Any) -> bytes:
        """As the commands print it: in ASCII, since a file's name need not be valid Unicode."""
        return json.dumps(content, separators=(",", ":"), default=asdict).encode()


def refusal(status: int, cause: str, headers: Mapping[str, str] | None = None) -> Reply:
    return Reply({"error": cause}, status, headers)


def takes_file(media_type: str) -> dict[str, Any]:
    """Tells OpenAPI of a body that is a file's bytes."""
    content = {media_type: {"schema": {"type": "string", "format": "binary"}}}
    return {"requestBody": {"required": True, "content": content}}


def takes_query(schema: type[BaseModel]) -> dict[str, Any]:
    """Tells OpenAPI of the optional parameters that a route reads by itself."""
    parameters = [
        {"name": name, "in": "query", "schema": field, "description": field.get("description")}
        for name, field in schema.model_json_schema()["properties"].items()
    ]
    return {"parameters": parameters}


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @field_validator(
        "ranker", "rerank", "where", "sort", "like", "model", mode="before", check_fields=False
    )
    @classmethod
    def _empty_is_absent(cls, given: Any, info: ValidationInfo) -> Any:
        """A form sends a field that was left empty. One value will do for a list."""
        if get_origin(cls.model_fields[str(info.field_name)].annotation) is not list:
            return None if given == "" else given
        values = given if isinstance(given, list) else [given]
        return [value for value in values if value not in ("", None)]


class ListQuery(Schema):
    k: int = Field(10, ge=1, le=MAX_K)
    ranker: list[Spec] = Field([], max_length=MAX_RANKERS)
    """Several give lists side by side. Default: the one that `info` names."""
    rerank: Spec | None = None
    """Reorder each ranker's best 100 by this."""
    where: str | None = None
    """A filter on metadata, such as `year >= 2020`."""
    sort: str | None = Field(None, max_length=1000)
    """Order all the documents that have a word of the query by a field, such as `year:desc`."""
    fold: bool = True
    """Make one hit of a file and its near-copies."""
    explain: bool = False
    """Add each stage's and each term's share of the score."""
    passages: int | None = Field(None, ge=1, le=MAX_K)
    """Give so many passages, whole, in place of documents."""
    highlights: bool = False
    """Add the ranges of `snippet` that match, and its `span`."""


class SearchQuery(ListQuery):
    q: str | None = None
    """The query. "Quoted words" are a phrase."""
    syntax: bool = False
    """Read AND, OR, NOT, brackets, title: and prefix*."""
    like: str | None = None
    """In place of a query: find documents like the one of this id."""

    @classmethod
    def of(cls, parameters: QueryParams) -> "SearchQuery":
        """FastAPI would inspect each field's type anew, which takes as long as a search."""
        try:
            return cls.model_validate({**parameters, "ranker": parameters.getlist("ranker")})
        except ValidationError as error:
            faults = [{**fault, "loc": ("query", *fault["loc"])} for fault in error.errors()]
            raise RequestValidationError(faults) from None


class DocumentQuery(Schema):
    id: str
    q: str = ""
    """Mark the words that match this query, and the passage that its hit would show."""
    like: str | None = None
    """In place of a query, as in a search."""
    ranker: Spec | None = None
    syntax: bool = False
    span: tuple[NonNegativeInt, NonNegativeInt] | None = None
    """A hit's `span`, as `span=START&span=END`: the passage is then the one around it."""
    size: int = Field(MAX_TEXT, ge=1, le=MAX_TEXT)
    """The most characters of the text to give."""
    start: int | None = Field(None, ge=0)
    """The first of them. Default: such that they hold the best passage."""


class AskQuery(Schema):
    q: str
    k: int = Field(5, ge=1, le=100)
    """How many passages to read."""
    ranker: Spec | None = None
    where: str | None = None
    model: str | None = None
    min_score: float | None = None


class EmbedQuery(Schema):
    texts: list[str] = Field(max_length=MAX_TEXTS)
    model: str | None = None
    as_queries: bool = False


class AskReply(Schema):
    answer: str | None
    score: float | None
    start: int | None
    end: int | None
    source: Hit | None


class EmbedReply(Schema):
    model: str
    vectors: list[list[float]]
    truncated: list[int]
    """The places of the texts that the model did not read to their end."""


class SuggestReply(Schema):
    suggestion: str | None
    notice: str | None
    """A sentence, if no word of the query is in the index."""


class InfoReply(Schema):
    index: IndexInfo
    commit: str
    """It changes whenever the index does."""
    rankers: list[str]
    models: list[str]
    answerers: list[str]
    has_pictures: bool


class TicketReply(Schema):
    ticket: str | None
    """Null if the request had no token, and so needs none."""


class Health(Schema):
    status: str


class Refusal(Schema):
    error: str


class RankersQuery(Schema):
    ranker: list[Spec] = Field([], max_length=MAX_POOLED)
    """Default: those that the index is judged for."""


class PoolQuery(RankersQuery):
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


class LoadReply(Schema):
    added: int
    """How many were new."""
    warnings: list[str]


class AddReply(LoadReply):
    ids: list[str]


class NewGrade(Schema):
    query_id: str
    document_id: str
    grade: int = Field(ge=0, le=2, strict=True)
    version: str | None = None
    """As `next` or `grades` gave it. If the document has changed since, it will come again. If its
    grade has, the status is 409."""


class GradesQuery(Schema):
    query_id: str | None = None
    start: int = Field(0, ge=0, le=1 << 31)
    count: int = Field(50, ge=1, le=1 << 31)


class UndoReply(Schema):
    undone: Grade | None
