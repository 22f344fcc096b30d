"""What requests may hold, and the shapes of the replies, for the OpenAPI description."""

from typing import Annotated, Any, get_origin

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationInfo, field_validator

from searchlab.jobs.index_info import IndexInfo
from searchlab.ranking.explanation import Explanation

MAX_K = 1000
MAX_RANKERS = 4
MAX_TEXTS = 256
MAX_TEXT = 1_000_000

Spec = Annotated[str, Field(max_length=1000)]
Span = tuple[int, int]


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @field_validator(
        "ranker", "rerank", "where", "like", "model", mode="before", check_fields=False
    )
    @classmethod
    def _empty_is_absent(cls, given: Any, info: ValidationInfo) -> Any:
        """A form sends a field that was left empty. One value will do for a list."""
        if get_origin(cls.model_fields[str(info.field_name)].annotation) is not list:
            return None if given == "" else given
        values = given if isinstance(given, list) else [given]
        return [own for own in values if own not in ("", None)]


class Listing(Shape):
    k: int = Field(10, ge=1, le=MAX_K)
    ranker: list[Spec] = Field([], max_length=MAX_RANKERS)
    """Several give lists side by side. Default: the one that `info` names."""
    rerank: Spec | None = None
    """Reorder each ranker's best 100 by this."""
    where: str | None = None
    """A filter on metadata, such as `year >= 2020`."""
    explain: bool = False
    """Add each stage's and each term's share of the score."""
    passages: int | None = Field(None, ge=1, le=MAX_K)
    """Give so many passages, whole, in place of documents."""
    highlights: bool = False
    """Add the ranges of `snippet` that match, and its `span`."""


class Search(Listing):
    q: str | None = None
    """The query. "Quoted words" are a phrase."""
    syntax: bool = False
    """Read AND, OR, NOT, brackets, title: and prefix*."""
    like: str | None = None
    """In place of a query: find documents like the one of this id."""


class Viewing(Shape):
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


class Question(Shape):
    q: str
    k: int = Field(5, ge=1, le=100)
    """How many passages to read."""
    ranker: Spec | None = None
    where: str | None = None
    model: str | None = None
    min_score: float | None = None


class Texts(Shape):
    texts: list[str] = Field(max_length=MAX_TEXTS)
    model: str | None = None
    as_queries: bool = False


class Hit(Shape):
    rank: int
    id: str
    score: float
    title: str
    snippet: str
    metadata: dict[str, Any]
    highlights: list[Span] | None = None
    """Counted in Unicode code points."""
    span: Span | None = None
    """The characters of the document's text that `snippet` shows."""
    path: str | None = None
    line: int | None = None
    page: int | None = None
    changed: bool | None = None
    """Whether the file has changed since it was indexed."""
    is_picture: bool = False
    explanation: Explanation | None = None
    moved: int | None = None
    """Side by side: the places that it rose from the first list, if it is in that one's top 100."""


class Column(Shape):
    ranker: str
    hits: list[Hit]


class Passage(Shape):
    start: int
    end: int
    text: str
    highlights: list[Span]


class Document(Shape):
    id: str
    title: str
    text: str
    metadata: dict[str, Any]
    source: str
    is_picture: bool = False
    start: int
    """Where `text` starts in the whole text."""
    length: int
    """Of the whole text."""
    highlights: list[Span]
    """The ranges of `text` that match the query."""
    title_highlights: list[Span]
    passage: Passage | None


class Answer(Shape):
    answer: str | None
    score: float | None
    start: int | None
    end: int | None
    source: Hit | None


class Vectors(Shape):
    model: str
    vectors: list[list[float]]
    truncated: list[int]
    """The places of the texts that the model did not read to their end."""


class Suggestion(Shape):
    suggestion: str | None
    notice: str | None
    """A sentence, if no word of the query is in the index."""


class Choice(Shape):
    value: str
    documents: int
    where: str


class Facet(Shape):
    field: str
    values: int
    """How many it has. `choices` may hold only some."""
    choices: list[Choice]


class Info(Shape):
    index: IndexInfo
    commit: str
    """It changes whenever the index does."""
    rankers: list[str]
    models: list[str]
    answerers: list[str]
    has_pictures: bool


class Health(Shape):
    status: str


class Refusal(Shape):
    error: str
