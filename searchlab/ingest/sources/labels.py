"""Choose the labels of new sources, with which the ids of their files begin."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from searchlab.ingest.sources.source import Source


def tell_apart(new: Sequence[Source], old: Sequence[Source]) -> None:
    """Put before each new source's name the fewest parent folders that tell it from the others."""
    sources = [source for source in (*old, *new) if source.label]
    # A command may name thousands of files, so no source is compared with every other.
    endings = Counter(
        source.options.id_prefix + ending
        for source in sources
        for ending in _endings(source.location)
    )
    labels = _Labels()
    for source in old:
        labels.add(source)
    # A file's path from the current folder tells it apart already, so those choose first.
    for source in sorted(new, key=lambda source: (not _is_as_typed(source), source.location)):
        prefix, [*shorter, longest] = source.options.id_prefix, _endings(source.location)
        choices = [source.label] if _is_as_typed(source) else []
        choices += [ending for ending in shorter if endings[prefix + ending] == 1]
        source.label = next((label for label in choices if labels.is_free(label, source)), longest)
        labels.add(source)


def shared_ending(one: str, other: str) -> int:
    """How many names two paths have in common at their ends."""
    return len(set(_endings(one)) & set(_endings(other)))


class _Labels:
    """The labels that are taken, each with its source's id prefix."""

    def __init__(self) -> None:
        self._locations: dict[str, str] = {}
        self._below: dict[str, list[str]] = defaultdict(list)

    def add(self, source: Source) -> None:
        label = source.options.id_prefix + source.label
        self._locations[label] = source.location
        for outer in _parents(label):
            self._below[outer].append(label)

    def is_free(self, label: str, source: Source) -> bool:
        """`a/html` is taken, too, by a folder labelled `a` that holds another `html`."""
        label, taken = source.options.id_prefix + label, self._locations
        overlaps = [
            (taken[outer] + label.removeprefix(outer), source.location)
            for outer in _parents(label)
            if outer in taken
        ]
        overlaps += [
            (source.location + inner.removeprefix(label), taken[inner])
            for inner in self._below[label]
        ]
        return label not in taken and not any(
            os.path.lexists(path) and os.path.realpath(path) != os.path.realpath(other)
            for path, other in overlaps
        )


def _endings(location: str) -> list[str]:
    """Of /a/b/c, they are c, b/c and a/b/c."""
    names = Path(location).parts[1:]
    return ["/".join(names[-size:]) for size in range(1, len(names) + 1)]


def _parents(label: str) -> Iterator[str]:
    return (label[:place] for place, character in enumerate(label) if character == "/")


def _is_as_typed(source: Source) -> bool:
    return source.label == str(Path(source.given)) and not Path(source.location).is_dir()
