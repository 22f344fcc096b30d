"""The arguments of the MCP tools. Assistants read these docstrings, as the tools' descriptions."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from searchlab import UsageError

MAX_K = 100
MIN_CHARACTERS, DEFAULT_CHARACTERS, MAX_CHARACTERS = 1000, 16_000, 100_000


class Arguments(BaseModel):
    model_config = ConfigDict(
        extra="forbid", coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    index: str = ""
    """The name of one index. Default: all of them."""
    max_characters: int = Field(DEFAULT_CHARACTERS, ge=MIN_CHARACTERS, le=MAX_CHARACTERS)
    """The most characters that the whole reply may have."""

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Models often send null for an argument that they mean to leave out."""
        try:
            return cls.model_validate(
                {name: value for name, value in given.items() if value is not None}
            )
        except ValidationError as error:
            faults = error.errors()
        # A misspelt name is also a missing one, and the list of names mends both.
        fault = min(faults, key=lambda fault: fault["type"] != "extra_forbidden")
        name = str(fault["loc"][0]) if fault["loc"] else "?"
        if fault["type"] == "extra_forbidden":
            known = ", ".join(cls.model_fields)
            raise UsageError(f"There is no argument {name!r:.80}, only {known}.")
        if fault["type"] == "missing":
            raise UsageError(f"The argument {name} is required.")
        raise UsageError(f"The argument {name} {fault['msg'].removeprefix('Input ')}.")


class SearchArguments(Arguments):
    """Search the user's indexed documents, and return the passages that match best, best first.

    Each passage has its `text` and its source: `index`, `id`, `title`, the headings in `section`,
    and for a file or web page its `path` or `url`, with a place such as `line`, `page` or
    `seconds`. Cite those. To read around a passage, call `get` with its `index` and `id`, and a
    wider range than its `start` and `end`. `left_out` counts the passages that did not fit.
    """

    query: str
    """Keywords or a question. Words in "double quotes" must occur as a phrase."""
    k: int = Field(8, ge=1, le=MAX_K)
    """How many passages. Several may come from one document."""
    where: str = ""
    """A filter on the fields that `info` lists, like SQL's: `year >= 2020 and lang = 'en'`,
    `path like 'docs/guide/%'`, `modified >= 2026-01-01`."""
    syntax: bool = False
    """Read operators in the query: AND, OR, NOT, brackets, title:word and prefix*."""
    ranker: str = ""
    """One of the `rankers` that `info` lists. tfidf and bm25 match words, dense matches meaning,
    and rerank and hybrid use both. The index's default is usually best."""


class GetArguments(Arguments):
    """Read a document's text, or a range of its characters, by the `id` that `search` gave.

    The reply has the `text` from `start` to `end`, and the whole document's `length`. If the range
    did not fit, `next` has the arguments that read on. The document's `metadata` comes when `start`
    is 0. A picture comes as an image. A video's text is its subtitles, and `seconds` shows a frame.
    """

    id: str
    """The document's id, exactly as `search` gave it."""
    index: str = ""
    """The document's index, as `search` gave it. It is needed only if several have that id."""
    start: int = Field(0, ge=0)
    """The first character to read, counted from 0."""
    end: int | None = Field(None, ge=0)
    """The character to stop before. Default: the document's end."""
    seconds: float | None = Field(None, ge=0, allow_inf_nan=False)
    """For a video: also give the frame at this second, as an image."""


class InfoArguments(Arguments):
    """Describe the indexes: what each one holds, and how it can be searched.

    It gives the number of `documents`, the `sources` that they came from, the `rankers`, the
    `fields` that the `where` of `search` can test, with examples of their values, and ready-made
    `filters`, each with its number of documents.
    """
