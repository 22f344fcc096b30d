"""The fields of another program's index: which are searched, and how a hit becomes a document."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import accumulate
from typing import Any, NamedTuple

from searchlab.cluster.client.faults import Json
from searchlab.errors import SearchlabError, UsageError
from searchlab.ingest.fields import whole_characters

_TEXT_TYPES = {"text", "match_only_text", "search_as_you_type"}
_WHOLE_NUMBERS = {"unsigned_long": range(1 << 64)} | {
    name: range(-(1 << bits), 1 << bits)
    for name, bits in {"long": 63, "integer": 31, "short": 15, "byte": 7}.items()
}
_NUMBER = re.compile("-?[0-9]{1,20}")
_READABLE = {*_TEXT_TYPES, *_WHOLE_NUMBERS, "keyword", "wildcard", "float", "double", "date"}
_BULKY = {"knn_vector", "dense_vector", "sparse_vector", "rank_features", "binary"}
_LISTED = 20  # fields that a message names
_METADATA_CHARACTERS = 2000  # of one value
_SHORTEST_VECTOR = 32


class Field(NamedTuple):
    name: str
    settings: Json
    nests: tuple[str, ...]  # the `nested` objects above it, from the outermost
    origin: str  # where a document has its value: a multi-field or an alias reads another's
    is_in_source: bool

    @property
    def type(self) -> str:
        return str(self.settings.get("type", "object"))

    def within_nests(self, query: Json) -> Json:
        for path in reversed(self.nests):
            nested = {"path": path, "query": query, "score_mode": "max", "ignore_unmapped": True}
            query = {"nested": nested}
        return query


class ForeignFields:
    """Where an alias has several indexes, a field need only be in one."""

    def __init__(
        self,
        address: str,
        mappings: Iterable[Json],
        text_fields: Sequence[str],
        title_field: str | None,
        id_field: str | None,
    ) -> None:
        self._address, mappings = address, list(mappings)
        self._every = [field for mapping in mappings for field in _fields(mapping)]
        self.by_name = {field.name: field for field in reversed(self._every)}
        self._has_source = all(one.get("_source", {}).get("enabled", True) for one in mappings)
        if not text_fields:
            raise UsageError(
                f"searchlab did not make {address}, so it only searches it, and that needs "
                f"`text_fields=...`; {self._choices()}."
            )
        self.titles = [] if title_field is None else [self._checked(title_field)]
        self.texts = list(map(self._checked, dict.fromkeys(text_fields)))
        self._id = None if id_field in (None, "_id") else self._exact(str(id_field))
        self._title_origins = self._origins(self.titles)
        origins = self._origins(self.texts)
        self._text_origins = [one for one in origins if one not in self._title_origins] or origins
        self._id_origins = self._origins([self._id] if self._id else [])

    @property
    def searched(self) -> list[Field]:
        """As each index has them."""
        names = {field.name for field in self.titles + self.texts}
        return [field for field in self._every if field.name in names]

    @property
    def id_field(self) -> Field | None:
        return self._id

    def in_each_index(self, name: str) -> list[Field]:
        return [field for field in self._every if field.name == name]

    def match(self, words: str, part: str | None = None, is_phrase: bool = False) -> Json:
        """The usual query, in which the best field counts. `part` is "title", "text" or both."""
        chosen = self.titles * (part != "text") + self.texts * (part != "title")
        groups: dict[tuple[str, ...], dict[str, Field]] = {}
        for field in chosen:
            groups.setdefault(field.nests, {})[field.name] = field
        queries = []
        for group in groups.values():
            query: Json = {"query": words, "fields": list(group)}
            if is_phrase:
                query["type"] = "phrase"
            if any(field.type not in _TEXT_TYPES for field in group.values()):
                query["lenient"] = True  # A word is no number, and that is no error.
            queries.append(next(iter(group.values())).within_nests({"multi_match": query}))
        if not queries:
            return {"match_none": {}}
        return queries[0] if len(queries) == 1 else {"dis_max": {"queries": queries}}

    def with_ids(self, keys: Sequence[str]) -> Json:
        if self._id is None:
            return {"ids": {"values": list(keys)}}
        if possible := _WHOLE_NUMBERS.get(self._id.type):  # Any other key would be an error.
            keys = [key for key in keys if _NUMBER.fullmatch(key) and int(key) in possible]
        return {"terms": {self._id.name: list(keys)}}

    @property
    def id_request(self) -> Json:
        return _request_for(self._id_origins)

    def values_request(self, field: Field) -> Json:
        """Like `id_request`, so that `values_of` can read the hits too."""
        return _request_for(self._id_origins + self._origins([field]))

    def values_of(self, hit: Json, field: Field) -> list[str]:
        """As the document has them, whether or not they are indexed."""
        return _strings(hit, self._origins([field]))

    @property
    def document_request(self) -> Json:
        bulky = sorted({field.name for field in self._every if field.type in _BULKY})
        stored = _stored([*self._title_origins, *self._text_origins, *self._id_origins])
        return {"_source": self._has_source and {"excludes": bulky}, **stored}

    def id_of(self, hit: Json) -> str:
        if self._id is None:
            return str(hit["_id"])
        if len(values := _strings(hit, self._id_origins)) != 1:
            raise SearchlabError(
                f"The document {hit['_id']!r:.200} of {self._address} has {len(values)} values in "
                f"{self._id.name!r}, so that field cannot be the id."
            )
        return values[0]

    def content_of(self, hit: Json) -> tuple[str, str, str]:
        """Its title, its text, and its other fields as JSON."""
        title = " ".join(_strings(hit, self._title_origins))
        text = "\n\n".join(_strings(hit, self._text_origins))
        shown = {field.name for field in self._title_origins + self._text_origins}
        metadata = json.dumps(_metadata(hit.get("_source", {}), shown), ensure_ascii=False)
        return title, text, whole_characters(metadata)

    def _checked(self, name: str) -> Field:
        if (field := self.by_name.get(name)) is None:
            raise UsageError(f"{self._address} has no field {name!r:.100}; {self._choices()}.")
        if field.type not in _READABLE:
            raise UsageError(
                f"The field {name!r} of {self._address} has the type {field.type}, and no words; "
                f"{self._choices()}."
            )
        return field

    def _exact(self, name: str) -> Field:
        """The field, or the keyword that a dynamic mapping puts below a text."""
        origin = self._checked(name).origin
        for field in (self.by_name[name], *self._every):
            is_exact = field.type == "keyword" or field.type in _WHOLE_NUMBERS
            if field.origin == origin and is_exact and not field.nests:
                return field
        raise UsageError(
            f"The field {name!r} of {self._address} cannot be the id, which takes a keyword or a "
            "whole number outside any nested object."
        )

    def _origins(self, fields: list[Field]) -> list[Field]:
        """Those that hold these fields' values. The target of a `copy_to` has none of its own."""
        origins: dict[str, Field] = {}
        for field in fields:
            copied = [one for one in self._every if field.origin in _copy_targets(one)]
            found = [self.by_name[field.origin], *copied]
            if not (kept := [one for one in found if one.is_in_source or _is_stored(one)]):
                raise UsageError(
                    f"{self._address} keeps {field.name!r} neither in `_source` nor as a stored "
                    "field, so its text cannot be read."
                )
            if not kept[0].is_in_source and kept[0].name == field.origin:
                kept = kept[:1]  # A stored field has what was copied to it.
            origins |= {one.name: self.by_name[one.name] for one in kept}
        return list(origins.values())

    def _choices(self) -> str:
        names = list(dict.fromkeys(one.name for one in self._every if one.type in _TEXT_TYPES))
        more = f" and {len(names) - _LISTED:,} more" * (len(names) > _LISTED)
        listed = ", ".join(names[:_LISTED]) + more
        return f"its text fields are {listed}" if names else "it has no field of the type text"


def _fields(mapping: Json) -> list[Field]:
    fields = {one.name: one for one in _walk(mapping, mapping.get("_source", {}), "", ())}
    return [
        fields[one.settings["path"]]._replace(name=one.name) if one.type == "alias" else one
        for one in fields.values()
    ]


def _walk(holder: Json, source: Json, prefix: str, nests: tuple[str, ...]) -> Iterator[Field]:
    for key, settings in holder.get("properties", {}).items():
        name = prefix + key
        yield (field := Field(name, settings, nests, name, _is_in_source(name, source)))
        for variant, own in settings.get("fields", {}).items():
            yield field._replace(name=f"{name}.{variant}", settings=own)
        yield from _walk(settings, source, f"{name}.", nests + (name,) * (field.type == "nested"))


def _is_in_source(name: str, source: Json) -> bool:
    paths = list(accumulate(name.split("."), "{}.{}".format))

    def is_named(patterns: list[str]) -> bool:
        return any(fnmatchcase(path, pattern) for path in paths for pattern in patterns)

    is_included = source.get("enabled", True) and is_named(source.get("includes") or ["*"])
    return is_included and not is_named(source.get("excludes", []))


def _is_stored(field: Field) -> bool:
    return bool(field.settings.get("store")) and not field.nests


def _copy_targets(field: Field) -> list[str]:
    return field.settings.get("copy_to", []) if field.name == field.origin else []


def _request_for(fields: list[Field]) -> Json:
    kept = [field.name for field in fields if field.is_in_source]
    return {"_source": kept or False, **_stored(fields)}


def _stored(fields: list[Field]) -> Json:
    names = [field.name for field in fields if not field.is_in_source]
    return {"stored_fields": names} if names else {}


def _strings(hit: Json, fields: list[Field]) -> list[str]:
    values = (
        value
        for field in fields
        for value in _values(hit.get("_source" if field.is_in_source else "fields"), field.name)
    )
    texts = (value if isinstance(value, str) else json.dumps(value) for value in values)
    return [whole_characters(text) for text in texts if text]


def _values(value: Any, path: str) -> Iterator[str | float]:
    """`a.b` may be written {"a": {"b": ...}} or {"a.b": ...}, with a list at any level."""
    if isinstance(value, list):
        for item in value:
            yield from _values(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            if path == key or path.startswith(f"{key}."):
                yield from _values(item, path[len(key) + 1 :])
    elif value is not None and not path:
        yield value


def _metadata(source: Mapping[str, Any], shown: set[str], prefix: str = "") -> Json:
    """Without the fields that are `shown` as title and text, vectors, and long values."""
    kept = {}
    for key, given in source.items():
        path, value = prefix + key, given
        if isinstance(given, dict):
            value = _metadata(given, shown, f"{path}.")
        elif isinstance(given, list):
            inner = (_metadata(x, shown, f"{path}.") if isinstance(x, dict) else x for x in given)
            value = [item for item in inner if item != {}]
        is_emptied = bool(given) and not value
        if path not in shown and not is_emptied and not _is_bulky(value):
            kept[key] = value
    return kept


def _is_bulky(value: Any) -> bool:
    is_long = isinstance(value, list) and len(value) >= _SHORTEST_VECTOR
    if is_long and any(isinstance(item, float) for item in value):
        return True
    return len(json.dumps(value, ensure_ascii=False)) > _METADATA_CHARACTERS
