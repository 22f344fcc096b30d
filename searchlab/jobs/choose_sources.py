"""Match the inputs of an update to the sources that the index remembers, and label the new ones."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from searchlab.errors import UsageError
from searchlab.ingest.reader_options import ReaderArguments, ReaderOptions
from searchlab.ingest.sources import STREAM
from searchlab.ingest.sources.labels import shared_ending, tell_apart
from searchlab.ingest.sources.source import Input, Source
from searchlab.ingest.sources.source_kinds import locate_source, source_exists, source_identity
from searchlab.store.location import locate_data
from searchlab.store.source_tables import SourceFile, StoredSource
from searchlab.store.transaction import is_index

FilesOf = Callable[[StoredSource], Mapping[str, SourceFile]]


def choose_sources(
    known: Sequence[StoredSource],
    files_of: FilesOf,
    inputs: Sequence[Input],
    reading: ReaderArguments,
) -> list[tuple[Source, StoredSource]]:
    """Each input's source, and its row with the options that now apply. A new row is number 0."""
    remembered = {source.path: source for source in known if source.path != STREAM}
    options = ReaderOptions().updated(reading)
    given_options = {name for name, value in reading.items() if value is not None}
    if not inputs and given_options - {"skip_bad", "max_pages", "delay"}:
        raise UsageError("Options for reading belong to a source; name it.")
    named: list[Source] = []
    spellings = {source_identity(path): path for path in remembered}
    locations: set[str] = set()
    for given in inputs or list(remembered):
        kind, location = locate_source(given)
        other = spellings.setdefault(kind.identity(location), location)
        if other in locations:
            location = other
        elif other != location:  # The row goes with the spelling that was last given.
            remembered[location] = remembered.pop(other)
            spellings[kind.identity(location)] = location
        if not kind.is_repeatable or location not in locations:
            named.append(kind(given, location, kind.default_label(given, location), options))
        locations.add(location)
    if not options.id_prefix:  # With a prefix, it is meant to stand beside its namesake.
        _follow_moves(
            remembered, [new for new in named if new.location not in remembered], files_of
        )
    rows = {path: stored for path, stored in remembered.items() if path not in locations}
    for source in named:
        stored = remembered.get(source.location) or StoredSource(0, "", source.label, options)
        updated = stored.options.updated(reading)
        rows[source.location] = stored._replace(path=source.location, options=updated)
    _label_new(rows, named)
    return [(_open(source.given, rows[source.location]), rows[source.location]) for source in named]


def index_among(inputs: Sequence[Input], reading: ReaderArguments) -> Path | None:
    """For a job that takes a local index in place of sources."""
    paths = [Path(locate_data(given)) for given in inputs if isinstance(given, str | os.PathLike)]
    objects = (getattr(given, "path", None) for given in inputs)  # An `Index` has its folder there.
    paths += [path for path in objects if isinstance(path, Path)]
    index = next(filter(is_index, paths), None)
    if index and (len(inputs) > 1 or any(value is not None for value in reading.values())):
        raise UsageError("An index must be the only source, and takes no options for reading.")
    return index


def _open(given: Input, stored: StoredSource) -> Source:
    kind, _ = locate_source(given, stored.options)
    return kind(given, stored.path, stored.label, stored.options)


def _follow_moves(
    remembered: dict[str, StoredSource], new: Sequence[Source], files_of: FilesOf
) -> None:
    """A source that has gone passes its row to the namesake that has most of its files.

    Of several, such as two editions of a manual, that is the one whose path is most like its own.
    """
    namesakes, moves = defaultdict(list), []
    for source in filter(lambda source: source.label, new):
        namesakes[Path(source.label).name].append(source)
    for stored in remembered.values():
        sources = namesakes[Path(stored.label).name]
        if not sources or source_exists(stored.path):
            continue
        states = {name: file.state for name, file in files_of(stored).items()}
        for source in sources:
            is_named_alike = f"/{stored.label}".endswith(f"/{source.label}")
            if is_named_alike and (share := source.share_held(states)) >= 0.5:
                likeness = shared_ending(stored.path, source.location), share
                moves.append((likeness, stored.path, source.location))
    for _, old_location, location in sorted(moves, reverse=True):
        if old_location in remembered and location not in remembered:
            remembered[location] = remembered.pop(old_location)


def _label_new(rows: dict[str, StoredSource], named: Sequence[Source]) -> None:
    """Labels that the index has stay, since ids must. The inputs' order makes no difference."""
    new = [source for source in named if source.label and not rows[source.location].number]
    old = [_open(path, stored) for path, stored in rows.items() if stored.number] if new else []
    tell_apart(new, old)
    for source in new:
        rows[source.location] = rows[source.location]._replace(label=source.label)
