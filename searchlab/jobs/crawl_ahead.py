"""Crawl an update's sites before it takes the writer's lock, since a crawl can last for hours."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from searchlab.ingest.reader_options import ReaderArguments
from searchlab.ingest.sources import is_url
from searchlab.ingest.sources.source import History, Input, Source
from searchlab.jobs.choose_sources import choose_sources
from searchlab.progress import Progress
from searchlab.store.index_store import IndexStore
from searchlab.store.source_tables import StoredSource
from searchlab.store.transaction import sole_crawler


@contextmanager
def crawled_ahead(
    store: IndexStore,
    inputs: Sequence[Input],
    paths: Collection[str] | None,
    reading: ReaderArguments,
    progress: Progress,
) -> Iterator[dict[str, Source]]:
    """The sites by their locations. With no inputs, those of the index, or its given `paths`."""
    urls = [given for given in inputs if isinstance(given, str) and is_url(given)]
    # An index that does not exist yet has no other writers.
    is_possible = bool(urls or not inputs) and store.exists()
    if not (is_possible and (urls or _stored_sites(store, paths))):
        yield {}
        return
    with sole_crawler(store.folder):
        sites = _sites(store, urls, paths, reading, progress)
        for site in sites:
            site.fetch()
        yield {site.location: site for site in sites}


def _stored_sites(store: IndexStore, paths: Collection[str] | None) -> list[StoredSource]:
    with store.sources() as tables:
        sites = (stored for stored in tables.all() if is_url(stored.path))
        return [stored for stored in sites if paths is None or stored.path in paths]


def _sites(
    store: IndexStore,
    urls: Sequence[str],
    paths: Collection[str] | None,
    reading: ReaderArguments,
    progress: Progress,
) -> list[Source]:
    """Each with the history that the update will give it, if no other writer comes between."""
    known = _stored_sites(store, paths)
    as_read = {(stored.number, stored.options) for stored in known}
    with store.sources() as tables:
        chosen = choose_sources(known, tables.files, urls, reading)
        for site, stored in chosen:
            is_as_read = not urls or (stored.number, stored.options) in as_read
            states = {
                name: file.state if file.is_current and is_as_read else None
                for name, file in tables.files(stored).items()
            }
            site.history = History(states, tables.memory(stored), store.folder, progress)
    return [site for site, _ in chosen]
