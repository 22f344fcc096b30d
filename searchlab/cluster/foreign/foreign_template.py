"""A user's search, with {{query}} where the words go. Whatever they are, they stay words."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from searchlab.cluster.client.faults import Json
from searchlab.errors import InputError, UnreadableError
from searchlab.ingest.input_file import open_input

_Path = tuple[str, ...]  # the keys above a value
_Rewrite = Callable[[str, _Path, Json], str]  # of a string, its path, and the object that holds it

_VARIABLE = re.compile(r"\{\{(\{)?\s*([#^/&]?[\w.-]+)\s*\}\}(?(1)\})")
_QUERY = "{{query}}"
_RANKING = {"query", "post_filter", "rescore", "min_score", "indices_boost", "derived"}
_ORDERING = {"sort", "collapse"}
# These choose a page, or what is shown beside its hits.
_DISPLAY = {
    *("from", "size", "_source", "fields", "stored_fields", "docvalue_fields", "script_fields"),
    *("highlight", "aggs", "aggregations", "suggest", "explain", "profile", "stats", "timeout"),
    *("version", "seq_no_primary_term", "track_total_hits", "track_scores"),
    "include_named_queries_score",
}
_BY_SCORE: Any = "_score", {"_score": "desc"}, {"_score": {"order": "desc"}}, {"_score": {}}
_ON_A_FIELD = {
    *("match", "match_phrase", "match_phrase_prefix", "match_bool_prefix", "common"),
    *("term", "terms", "prefix", "fuzzy", "span_term", "neural", "neural_sparse"),
}
_OPERATORS = re.compile(r'[-+=&|!(){}\[\]^"~*?:\\/]|(?<!\S)(?=(?:AND|OR|NOT)(?!\S))')
_SIMPLE_OPERATORS = re.compile(r'[-+|"*()~\\]')


class _TemplateError(ValueError):
    """Its text goes after the file's name."""


@dataclass(frozen=True)
class QueryTemplate:
    body: Json  # only the parts of a search that decide its ranking

    def filled(self, words: str) -> Json:
        def fill(text: str, path: _Path, holder: Json) -> str:
            return text.replace(_QUERY, _escaped(words, path, holder)) if _QUERY in text else text

        body: Json = _rewritten(self.body, fill)
        return body


def read_template(given: str | os.PathLike[str] | Mapping[str, Any]) -> QueryTemplate:
    """A search's body, a bare query, or a search template with either as its `source`."""
    name = "the query template"
    try:
        if isinstance(given, Mapping):
            return _template(_parsed(json.dumps(dict(given))))
        with open_input(given) as file:
            name, text = file.name, file.read()
        return _template(_parsed(text))
    except json.JSONDecodeError as error:
        cause = f"it is not JSON ({error.msg.removesuffix(' at')})"
        raise InputError(name, error.lineno, cause) from None
    except (ValueError, TypeError) as error:
        raise UnreadableError(name, error) from None
    except RecursionError:
        raise UnreadableError(name, "it is nested too deeply") from None


def _parsed(text: str) -> Any:
    def as_object(pairs: list[tuple[str, Any]]) -> Json:
        if len(found := dict(pairs)) < len(pairs):
            keys = [key for key, _ in pairs]
            raise _TemplateError(f"an object has the key {max(keys, key=keys.count)!r} twice")
        return found

    def refuse(constant: str) -> None:
        raise _TemplateError(f"{constant} is not JSON")

    return json.loads(text, object_pairs_hook=as_object, parse_constant=refuse)


def _template(given: Any) -> QueryTemplate:
    body, params = _unwrapped(given)
    if "query" not in body:
        if len(body) != 1 or body.keys() & (_RANKING | _ORDERING | _DISPLAY | {"id"}):
            raise _TemplateError("it has no `query`, nor a search template's `source`")
        body = {"query": body}
    if unknown := sorted(body.keys() - _RANKING - _ORDERING - _DISPLAY):
        raise _TemplateError(f"searchlab cannot rank as a search with `{unknown[0]}` does")
    kept = {key: value for key, value in body.items() if key not in _DISPLAY and value is not None}
    if order := _listed(kept.pop("sort", [])):
        if order[0] not in _BY_SCORE:
            raise _TemplateError("its `sort` must begin with the score, which reranking builds on")
        if len(order) > 1:
            kept |= {"sort": order, "track_scores": True}
    if isinstance(kept.get("collapse"), dict):
        kept["collapse"].pop("inner_hits", None)
    if "rescore" in kept:
        kept["rescore"] = _listed(kept["rescore"])
    if not all(isinstance(part, dict) for part in [kept.get("query"), *kept.get("rescore", [])]):
        raise _TemplateError("a `query` or a `rescore` must be an {object}")
    template = QueryTemplate(_rewritten(kept, lambda text, *_: _with_params(text, params)))
    if template.filled("a") == template.body:  # This also checks each place of the words.
        raise _TemplateError(f"it has no {_QUERY} in a string, to say where the words go")
    return template


def _unwrapped(given: Any) -> tuple[Json, Json]:
    """The body, and a search template's values for its other variables."""
    params: Any = {}
    if isinstance(given, dict):
        stored = given.get("script")
        wrapper = stored if isinstance(stored, dict) and "source" in stored else given
        if "source" in wrapper and "query" not in given:
            params, given = wrapper.get("params") or given.get("params") or {}, wrapper["source"]
            try:
                given = _parsed(given) if isinstance(given, str) else given
            except json.JSONDecodeError as error:
                raise _TemplateError(
                    f"its `source` is not JSON at character {error.pos + 1}; "
                    "a variable can stand only inside a string"
                ) from None
    if not (isinstance(given, dict) and isinstance(params, dict)):
        raise _TemplateError("it must be an {object}, as the body of a search is")
    return given, params


def _with_params(text: str, params: Json) -> str:
    def value_of(variable: re.Match[str]) -> str:
        if (name := variable[2]) == "query":
            return _QUERY
        if not isinstance(value := params.get(name), str | int | float):
            raise _TemplateError(f"{variable[0]} has no value; the words go in {_QUERY}")
        return value if isinstance(value, str) else json.dumps(value)

    return _VARIABLE.sub(value_of, text)


def _rewritten(value: Any, rewrite: _Rewrite, path: _Path = (), holder: Json | None = None) -> Any:
    if isinstance(value, dict):
        if key := next(filter(_VARIABLE.search, value), None):
            raise _TemplateError(f"the key {key!r} cannot hold a variable")
        return {key: _rewritten(item, rewrite, (*path, key), value) for key, item in value.items()}
    if isinstance(value, list):
        return [_rewritten(item, rewrite, path, holder) for item in value]
    return rewrite(value, path, holder or {}) if isinstance(value, str) else value


def _escaped(words: str, path: _Path, holder: Json) -> str:
    """Only places that are known to take text are allowed, so no script or lookup gets any."""
    match path:
        case (*_, "regexp", _) | (*_, "regexp" | "terms", _, _) | ("derived", *_):
            pass  # First, since a field of theirs may be called `match` or `term`.
        case (*_, "wildcard", _) | (*_, "wildcard", _, "value" | "wildcard"):
            return re.sub(r"[*?\\]", r"\\\g<0>", words)
        case (*_, kind, _) if kind in _ON_A_FIELD:
            return words
        case (*_, kind, _, "query" | "value" | "query_text") if kind in _ON_A_FIELD:
            return words
        case (*_, "multi_match" | "combined_fields", "query") | (*_, "more_like_this", "like"):
            return words
        case (*_, "ids", "values") | (*_, "script" | "sltr", "params", _):
            return words
        case (*_, "query_string", "query"):  # Nothing escapes < and >.
            return _OPERATORS.sub(r"\\\g<0>", re.sub("[<>]", " ", words))
        case (*_, "simple_query_string", "query"):
            can_escape = re.search("ALL|ESCAPE|-1", str(holder.get("flags", "ALL")).upper())
            return _SIMPLE_OPERATORS.sub(r"\\\g<0>" if can_escape else " ", words)
    raise _TemplateError(f"{_QUERY} cannot stand in `{'.'.join(path)}`, where it would not be text")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
