"""Crawl an update's sites before it takes the writer's lock, since a crawl can last for hours."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from searchlab.ingest.reader_options import ReaderArguments
from searchlab.ingest.sources import is_url
from searchlab.ingest.sources.source import History, Input, Source
from searchlab.jobs.choose_sources import choose_sources
from searchlab.progress import Progress
from searchlab.store.catalog import explained, has_catalog, open_to_read
from searchlab.store.source_tables import SourceTables, StoredSource
from searchlab.store.transaction import sole_crawler


@contextmanager
def crawled_ahead(
    folder: Path,
    inputs: Sequence[Input],
    paths: Collection[str] | None,
    reading: ReaderArguments,
    progress: Progress,
) -> Iterator[dict[str, Source]]:
    """The sites by their locations. With no inputs, those of the index, or its given `paths`."""
    urls = [given for given in inputs if isinstance(given, str) and is_url(given)]
    # An index that does not exist yet has no other writers.
    is_possible = has_catalog(folder) and bool(urls or not inputs)
    if not (is_possible and (urls or _stored_sites(folder, paths))):
        yield {}
        return
    with sole_crawler(folder):
        sites = _sites(folder, urls, paths, reading, progress)
        for site in sites:
            site.fetch()
        yield {site.location: site for site in sites}


def _stored_sites(folder: Path, paths: Collection[str] | None) -> list[StoredSource]:
    with explained(folder), closing(open_to_read(folder)) as catalog:
        sites = (stored for stored in SourceTables(catalog).all() if is_url(stored.path))
        return [stored for stored in sites if paths is None or stored.path in paths]


def _sites(
    folder: Path,
    urls: Sequence[str],
    paths: Collection[str] | None,
    reading: ReaderArguments,
    progress: Progress,
) -> list[Source]:
    """Each with the history that the update will give it, if no other writer comes between."""
    known = _stored_sites(folder, paths)
    as_read = {(stored.number, stored.options) for stored in known}
    with explained(folder), closing(open_to_read(folder)) as catalog:
        tables = SourceTables(catalog)
        chosen = choose_sources(known, tables.files, urls, reading)
        for site, stored in chosen:
            is_as_read = not urls or (stored.number, stored.options) in as_read
            states = {
                name: file.state if file.is_current and is_as_read else None
                for name, file in tables.files(stored).items()
            }
            site.history = History(states, tables.memory(stored), folder, progress)
    return [site for site, _ in chosen]
