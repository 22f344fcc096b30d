"""A web site as a source. It is crawled into a journal, whose downloads are then read like files.

An entry's name is its URL. The crawler is imported late, since it needs the extra "sites".
"""

import logging
import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from searchlab.errors import UnreadableError, import_extra
from searchlab.ingest.crawl import GONE, CrawlEndedError
from searchlab.ingest.crawl.journal import Journal
from searchlab.ingest.crawl.page import Memory, Page
from searchlab.ingest.crawl.scope import Scope
from searchlab.ingest.crawl.urls import authorization, page_name, start_url
from searchlab.ingest.file_documents import Contents, SourceReader
from searchlab.ingest.file_state import FileState, Inspection
from searchlab.ingest.formats import FORMATS
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.sources import is_url
from searchlab.ingest.sources.read_ahead import read_ahead
from searchlab.ingest.sources.source import Entry, History, Input, Readings, Request, Source
from searchlab.messages import plural

if TYPE_CHECKING:
    from searchlab.ingest.crawl.crawler import Crawler

log = logging.getLogger(__name__)


class SiteSource(Source):
    is_collection = True

    def __init__(self, given: Any, location: str, label: str, options: ReaderOptions) -> None:
        super().__init__(given, location, label, options)
        self._authorization = authorization(given)
        self._pages: dict[str, Page] = {}
        self._memory = Memory()
        self._journal = Journal(Path())  # until the crawl opens one
        self._has_journal = False
        self._crawled: tuple[Crawler | None, str] = None, ""
        self._crawled_with: History | None = None

    @staticmethod
    def locate(given: Input) -> str | None:
        return start_url(given) if isinstance(given, str) and is_url(given) else None

    @staticmethod
    def identity(location: str) -> str:
        return page_name(location) + "".join(location.partition("?")[1:])

    def fetch(self) -> None:
        if self.history != self._crawled_with:
            self._crawled, self._crawled_with = self._crawl(), self.history

    def entries(self, is_index: Callable[[Path], bool]) -> Iterator[Entry]:
        self.fetch()
        crawler, ending = self._crawled
        known = self.history.states
        verdicts = crawler.verdicts if crawler else {}
        start = verdicts.get(self.location)
        if not known and not any(verdict.document for verdict in verdicts.values()):
            self.discard_work()
            raise UnreadableError(self.location, start.cause if start else ending)
        # If the start has gone too, the site may be half deployed, and dropping much needs `prune`.
        is_hub = self.location not in known and self._pages.get(self.location, Page()).links
        is_sound = bool(start and (start.document in known or is_hub))
        for url, (kind, cause, _) in verdicts.items():
            if kind == "failed":
                yield Entry(url, error=UnreadableError(url, cause))
            else:
                yield Entry(url, cause, is_withdrawn=is_sound and kind == "withdrawn")
        if ending:
            unvisited = [url for url in known if url not in verdicts]
            yield from (Entry(url, is_unvisited=True) for url in unvisited)
            kept = f" It keeps {plural(len(unvisited), 'page')} unchecked." * bool(unvisited)
            log.warning("The crawl of %s is not complete: %s.%s", self.location, ending, kept)
        if crawler:
            yield from self._unread(crawler)

    def _crawl(self) -> tuple["Crawler | None", str]:
        """Also returns why it ended early, if it did."""
        for library in ("urllib3", "protego"):
            import_extra(library, "sites", self.location)
        from searchlab.ingest.crawl.crawler import Crawler
        from searchlab.ingest.crawl.fetcher import Fetcher
        from searchlab.ingest.crawl.page_cache import PageCache

        history, scope, journal = self.history, Scope(self.location), self._open_journal()
        self._memory = old = Memory.unpacked(history.memory)
        was_public = old.was_public or journal.public_mark.exists()
        try:
            fetcher = Fetcher(scope, self.options.delay, self._authorization, was_public)
        except CrawlEndedError as error:
            return None, str(error)
        if fetcher.addresses.are_public:
            journal.public_mark.touch()
        # With other options or newer readers, no entry is current and no earlier verdict holds.
        earlier = old.pages if any(history.states.values()) else {}
        cache, ending = PageCache(fetcher, journal, earlier), ""
        crawler = Crawler(scope, self.options, fetcher, cache, self._has_body)
        with closing(fetcher):
            try:
                crawler.run(history.states, history.progress)
            except CrawlEndedError as error:
                ending = str(error)
        self._pages = cache.pages
        kept = {url: page for url, page in earlier.items() if ending or url in history.states}
        found = {key: page for key, page in cache.pages.items() if page.status == 200}
        self._memory = Memory(kept | found, fetcher.addresses.are_public)
        return crawler, ending

    def _open_journal(self) -> Journal:
        if (folder := self.history.folder) is None:
            folder = Path(tempfile.mkdtemp(prefix="searchlab-"))
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        reading = repr((self.options.encoding, self.options.read_as, self.options.records))
        basis = self.history.memory + reading.encode()
        self._journal = Journal.open(folder, self.identity(self.location), basis)
        self._has_journal = True
        return self._journal

    def _has_body(self, url: str, page: Page) -> bool:
        held = self.history.states.get(url)
        return bool(held and held.digest == page.digest) or self._journal.body_path(url).exists()

    def _unread(self, crawler: "Crawler") -> Iterator[Entry]:
        """What the user should hear of, though the index never had it."""
        for url, cause in crawler.bad_sitemaps.items():
            log.warning("The sitemap %s is not read: %s.", url, cause)
        dead = [url for url in crawler.verdicts if self._pages.get(url, Page()).status in GONE]
        trapped = [url for url in crawler.frontier.trapped if url not in crawler.verdicts]
        for urls, what in (dead, "led to no page"), (trapped, "seemed to lead on without end"):
            if urls:
                log.warning("%s %s, such as %.200s.", plural(len(urls), "link"), what, urls[0])
        return (Entry(url, "past a limit of the crawl") for url in trapped)

    def covered_by(self, name: str, names: Collection[str]) -> list[str]:
        return [name] if name in names else []

    def inspect(self, name: str, old_state: FileState, old_format: str) -> Inspection:
        state = _state(self._pages[name])
        return Inspection(state, state.digest == old_state.digest)

    def is_outdated(self, name: str, old_state: FileState, old_format: str) -> bool:
        return self._pages[name].digest != old_state.digest

    @contextmanager
    def read(self, name: str, inspection: Inspection | None, old_format: str) -> Iterator[Contents]:
        with self._downloads.open(name, self.reader) as contents:
            yield contents

    def read_each(self, requests: Iterable[Request]) -> Readings:
        return read_ahead(self, requests, self._downloads.read_whole)

    def preview(self, name: str) -> tuple[str, int]:
        return self._pages[name].format, self.size(name)

    def size(self, name: str) -> int:
        return self._pages[name].size

    def shown(self, name: str) -> str:
        return name or self.location  # What was given may hold a password.

    def memory(self) -> bytes:
        return self._memory.packed()

    def discard_work(self) -> None:
        if self._has_journal:
            self._journal.discard()

    @property
    def _downloads(self) -> "_Downloads":
        return _Downloads(self._journal, self.options, bool(self._authorization))


class _Downloads(NamedTuple):
    """All that a worker needs to read a page."""

    journal: Journal
    options: ReaderOptions
    are_private: bool  # They took a password, so the index must be as private as the journal.

    @contextmanager
    def open(self, url: str, reader: SourceReader) -> Iterator[Contents]:
        page, path = self.journal.page(url), self.journal.body_path(url)
        with path.open("rb") as raw:
            encoding = self.options.encoding or page.encoding
            file = InputFile(url, path, raw, page.suffix, given_encoding=encoding)
            contents = reader.contents(file, FORMATS[page.format], url)
            private_copy = path if self.are_private else None
            yield contents._replace(state=_state(page), path=private_copy, origin=url)

    def read_whole(self, request: Request) -> Contents | None:
        with self.open(request.name, SourceReader(self.options, True)) as contents:
            return contents if contents.whole else None


def _state(page: Page) -> FileState:
    from searchlab.http_times import http_time

    seconds = http_time(page.last_modified)
    return FileState(f"{page.size} {seconds * 10**9}" if seconds else "", page.size, page.digest)
