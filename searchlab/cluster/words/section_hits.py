"""Ask about each section of some documents, without fetching their texts."""

from typing import TYPE_CHECKING

import numpy as np

from searchlab.arrays import Floats, Ints, Longs
from searchlab.cluster.client.connection import Json
from searchlab.cluster.words.conditions import rows_holding
from searchlab.cluster.words.term_fields import SECTION_COUNT, SECTIONS

if TYPE_CHECKING:
    from searchlab.cluster.native_snapshot import NativeSnapshot

_DOCUMENTS_AT_ONCE = 200
# The cluster makes room for as many sections of each document as are asked for, and few need more.
_USUAL_SECTIONS = 200


def scores(snapshot: "NativeSnapshot", query: Json, ordinals: Ints) -> list[Floats]:
    """For each document, what each of its sections scores. A record's one is 0."""
    hits = _hits(snapshot, query, ordinals, _USUAL_SECTIONS)
    if long := [
        at for at, hit in hits.items() if _matches(hit)["total"]["value"] > _USUAL_SECTIONS
    ]:
        most = max(hits[ordinal]["fields"][SECTION_COUNT][0] for ordinal in long)
        hits |= _hits(snapshot, query, np.array(long, np.int32), most)
    return [_section_scores(hits[ordinal]) for ordinal in ordinals.tolist()]


def count_holding(snapshot: "NativeSnapshot", terms: list[str], ordinals: Ints) -> Longs:
    """How many sections of a document have a term in their text, as (documents, terms)."""
    counts = np.zeros((len(ordinals), len(terms)), np.int64)
    holding = {"filters": {"filters": [rows_holding([term], "text", True).query for term in terms]}}
    of_each = {SECTIONS: {"nested": {"path": SECTIONS}, "aggs": {"terms": holding}}}
    for start in range(0, len(ordinals) if terms else 0, _DOCUMENTS_AT_ONCE):
        some = ordinals[start : start + _DOCUMENTS_AT_ONCE]
        # Or the cluster would first number all the ids of the index.
        by_id = {"field": "id", "size": len(some), "execution_hint": "map"}
        counting = {"documents": {"terms": by_id, "aggs": of_each}}
        body = {"size": 0, "query": snapshot.among(some).query, "aggs": counting}
        for found in snapshot.connection.search(body)["aggregations"]["documents"]["buckets"]:
            [ordinal] = snapshot.meet_ids([found["key"]])
            buckets = found[SECTIONS]["terms"]["buckets"]
            counts[ordinals == ordinal] = [bucket["doc_count"] for bucket in buckets]
    return counts


def _hits(snapshot: "NativeSnapshot", query: Json, ordinals: Ints, most: int) -> dict[int, Json]:
    """By ordinal, each with its `most` best sections."""
    inner = {"size": most, "_source": False}
    sections = {"nested": {"path": SECTIONS, "query": query, "inner_hits": inner}}
    request = {"_source": False, "docvalue_fields": ["id", "number", SECTION_COUNT]}
    hits: dict[int, Json] = {}
    for start in range(0, len(ordinals), _DOCUMENTS_AT_ONCE):
        some = ordinals[start : start + _DOCUMENTS_AT_ONCE]
        wanted = {"bool": {"filter": snapshot.among(some).query, "should": sections}}
        body = {**request, "query": wanted, "size": len(some)}
        found = snapshot.connection.search(body)["hits"]["hits"]
        hits.update(zip(snapshot.meet(found), found, strict=True))
    for ordinal in ordinals.tolist():
        snapshot.confirm(ordinal, hits[ordinal]["fields"]["number"][0] if ordinal in hits else None)
    return hits


def _matches(hit: Json) -> Json:
    matches: Json = hit["inner_hits"][SECTIONS]["hits"]
    return matches


def _section_scores(hit: Json) -> Floats:
    found = np.zeros(hit["fields"].get(SECTION_COUNT, [1])[0], np.float32)
    for section in _matches(hit)["hits"]:
        found[section["_nested"]["offset"]] = section["_score"]
    return found
