"""What the MCP tools do: search, get and info, on a fixed set of indexes."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from searchlab import Hit, Index, SearchlabError, UnknownIdError, UsageError
from searchlab.cancellation import stop_if_cancelled
from searchlab.messages import plural, printable
from searchlab.server.mcp_arguments import (
    MAX_CHARACTERS,
    GetArguments,
    InfoArguments,
    SearchArguments,
)
from searchlab.server.mcp_passages import Json, bounded, fit_passages
from searchlab.server.reply_budget import abridged, most_that_fit, size

log = logging.getLogger(__name__)

PICTURE_PIXELS = 768
_EXAMPLE_ROOM = 80


class Reply(NamedTuple):
    fields: Json
    jpeg: bytes | None = None


class Tools:
    """Arguments that name an index or a ranker are only compared with a list, as text.

    So none can open another folder, or load or download a model.
    """

    def __init__(self, indexes: Iterable[Index], rankers: Sequence[str] = ()) -> None:
        """`rankers` are offered beside each index's own, and the first is the default."""
        self.indexes = _by_name(indexes)
        self._rankers = list(rankers)

    def warm_up(self) -> None:
        for name, index in self.indexes.items():
            try:
                index.warm_up(self._rankers)
            except SearchlabError as error:
                log.warning("Searches of %s may fail. %s", name, error)

    def search(self, given: SearchArguments) -> Reply:
        if not given.query.strip():
            raise UsageError("The query is empty.")
        chosen = self._chosen(given.index)
        found: dict[str, list[Hit]] = {}
        failures: dict[str, list[str]] = {}  # the indexes that each cause kept out
        for name, index in chosen.items():
            stop_if_cancelled()
            try:
                found[name] = self._passages(index, given)
            except SearchlabError as error:  # A filter's field may be in only some of the indexes.
                failures.setdefault(str(error), []).append(name)
        notes = [
            f"{', '.join(names)} could not be searched. {cause}"
            for cause, names in failures.items()
        ]
        if not found:
            raise SearchlabError(" ".join(notes if len(failures) > 1 else failures))
        best = self._interleaved(found, given)[: given.k]
        # If there are passages, it is no news that the other indexes have nothing on the subject.
        for name in dict(best) or found:
            if advice := _advice(chosen[name], given, found[name]):
                notes.append(f"{name}: {advice}" if len(chosen) > 1 else advice)
        return Reply(_search_reply(best, notes, given.max_characters))

    def get(self, given: GetArguments) -> Reply:
        name, index = self._holder(given.id, given.index)
        document = index.document(given.id)
        text, start, budget = document.text, given.start, given.max_characters
        if given.end is not None and given.end < start:
            raise UsageError("The argument end should not be less than start.")
        if start > len(text):
            raise UsageError(
                f"The document has only {len(text)} characters, so start is too large."
            )
        end = len(text) if given.end is None else min(given.end, len(text))
        fields, jpeg = {"index": name} | document.as_json(), None
        del fields["text"]
        if start:
            del fields["metadata"]
        if fields["source"] == "-":
            del fields["source"]
        if document.is_picture or given.seconds is not None:
            try:
                jpeg = index.thumbnail(
                    document.id, PICTURE_PIXELS, given.seconds if document.is_video else None
                )
            except SearchlabError as error:
                fields["note"] = str(error)
        fields = bounded(fields, budget // 2, budget // 4)
        rest = {"index": name, "id": document.id} | ({} if given.end is None else {"end": end})

        def reply(count: int) -> Json:
            stop = start + count
            part = {"start": start, "end": stop, "length": len(text), "text": text[start:stop]}
            return fields | part | ({"next": rest | {"start": stop}} if stop < end else {})

        if end - start <= budget and size(whole := reply(end - start)) <= budget:
            return Reply(whole, jpeg)
        count = most_that_fit(min(end - start - 1, budget), budget, reply)
        if count < 1:
            raise UsageError(
                "This document's id leaves no room for its text; raise max_characters."
            )
        return Reply(reply(count), jpeg)

    def info(self, given: InfoArguments) -> Reply:
        chosen = self._chosen(given.index)
        room = given.max_characters // len(chosen)
        described = []
        for name, index in chosen.items():
            stop_if_cancelled()
            try:
                facts = index.pinned(self._facts)
            except SearchlabError as error:
                facts = {"error": str(error)}
            if "fields" in facts and size(facts["fields"]) > room // 2:
                facts["fields"] = list(facts["fields"])  # The names matter more than the examples.
            described.append(bounded({"index": name} | facts, room - 20, room // 2))
        return Reply(abridged({"indexes": described}, given.max_characters))

    def _chosen(self, name: str) -> dict[str, Index]:
        if not name:
            return self.indexes
        if name not in self.indexes:
            raise UsageError(f"There is no index {name!r:.100}, only {', '.join(self.indexes)}.")
        return {name: self.indexes[name]}

    def _holder(self, key: str, name: str) -> tuple[str, Index]:
        chosen = self._chosen(name)
        holders = [name for name, index in chosen.items() if key in index]
        if not holders:
            raise UnknownIdError(
                f"No document{f' of {name}' if name else ''} has the id {key!r:.200}. Give the id "
                "and the index of a passage that search found, not its path, URL or title."
            )
        if len(holders) > 1:
            raise UsageError(f"That id is in {' and '.join(holders)}; give one of them as index.")
        return holders[0], chosen[holders[0]]

    def _offered(self, index: Index) -> list[str]:
        """The first is the default."""
        return list(dict.fromkeys([*self._rankers, index.default_ranker(), *index.rankers()]))

    def _passages(self, index: Index, given: SearchArguments) -> list[Hit]:
        if given.ranker and given.ranker not in (offered := self._offered(index)):
            raise UsageError(
                f"There is no ranker {given.ranker!r:.100}, only {', '.join(offered)}."
            )
        ranker, where = given.ranker or next(iter(self._rankers), None), given.where.strip() or None
        return index.search(
            given.query, given.k, ranker, where=where, syntax=given.syntax, passages=True
        )

    def _interleaved(
        self, found: dict[str, list[Hit]], given: SearchArguments
    ) -> list[tuple[str, Hit]]:
        """Scores depend on an index's statistics and ranker, so the indexes take turns by rank.

        Within a turn, the passage with the larger share of the query's terms comes first. Vectors
        find neighbours for any query, so an index that has none of its words comes last.
        """
        hits = [(name, hit) for name, own in found.items() for hit in own]
        if len(found) == 1:
            return hits
        wanted = {name: set(self.indexes[name].analyze(given.query)) for name in found}
        lacking = {
            name for name in found if self.indexes[name].notice(given.query, syntax=given.syntax)
        }

        def place(named: tuple[str, Hit]) -> tuple[bool, int, float]:
            name, hit = named
            terms = self.indexes[name].analyze(" ".join([hit.title, *hit.section, hit.snippet]))
            share = len(wanted[name].intersection(terms)) / max(len(wanted[name]), 1)
            return name in lacking, hit.rank, -share

        return sorted(hits, key=place)

    def _facts(self, index: Index) -> Json:
        facts, rankers = index.info(), self._offered(index)
        return {
            "documents": facts.documents,
            "sources": {path: count for path, count in facts.sources.items() if path != "-"},
            "has_pictures": index.has_pictures(),
            "default_ranker": rankers[0],
            "rankers": rankers,
            "fields": {
                field: [abridged(value, _EXAMPLE_ROOM) for value in values]
                for field, values in index.fields().items()
            },
            "filters": {
                choice.where: choice.documents
                for facet in index.facets()
                for choice in facet.choices
            },
        }


def _by_name(indexes: Iterable[Index]) -> dict[str, Index]:
    """Each is called by the end of its path or address, and by more if that is ambiguous."""
    distinct = {index.path.resolve(): index for index in indexes}.values()
    paths = {index: _spelling(Path(index.address or index.path)) for index in distinct}
    named = {}
    for index, parts in paths.items():
        others = [other for key, other in paths.items() if key is not index]
        depth = 1
        while depth < len(parts) and any(other[-depth:] == parts[-depth:] for other in others):
            depth += 1
        named[str(Path(*parts[-depth:]))] = index
    return named


def _spelling(folder: Path) -> tuple[str, ...]:
    """A client must be able to send the name back, even if it is not valid Unicode."""
    path = folder.resolve() if ".." in folder.parts else folder
    return Path(printable(str(path).encode(errors="backslashreplace").decode())).parts


def _advice(index: Index, given: SearchArguments, hits: list[Hit]) -> str:
    """Why there are no hits, or only ones that are near in meaning, and what to try."""
    sentences = []
    if notice := index.notice(given.query, syntax=given.syntax):
        sentences.append(notice.message)
    elif not hits:
        sentences.append("No passage matches.")
        for facet in index.facets(given.where) if given.where.strip() else ():
            values = ", ".join(choice.value for choice in facet.choices)
            sentences += [f"The field {facet.field} has values such as {values}."] * bool(values)
    if sentences and (corrected := index.suggest(given.query)):
        sentences.append(f"Try the query {corrected!r}.")
    return " ".join(sentences)


def _search_reply(hits: list[tuple[str, Hit]], notes: list[str], budget: int) -> Json:
    notes = abridged(notes, budget // 4)
    remedy = "raise max_characters" if budget < MAX_CHARACTERS else "narrow the search"

    def reply(passages: list[Json]) -> Json:
        left_out, told = len(hits) - len(passages), notes
        if left_out:
            told = [*told, f"{plural(left_out, 'passage')} did not fit; {remedy}."]
        return {"passages": passages, "left_out": left_out} | ({"notes": told} if told else {})

    # The reply that leaves out every passage has the longest frame.
    return reply(fit_passages(hits, budget - size(reply([]))))
