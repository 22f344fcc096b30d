"""The table of the kinds of source."""

from collections.abc import Mapping

from searchlab.errors import UsageError
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.sources.beir_source import BeirSource
from searchlab.ingest.sources.file_source import FileSource
from searchlab.ingest.sources.folder_source import FolderSource
from searchlab.ingest.sources.site_source import SiteSource
from searchlab.ingest.sources.source import Input, Source
from searchlab.ingest.sources.stream_source import IterableSource, PipeSource

# The first that can locate an input reads it. FileSource takes any name, so it comes last.
SOURCE_KINDS: tuple[type[Source], ...] = (
    IterableSource,
    SiteSource,
    PipeSource,
    BeirSource,
    FolderSource,
    FileSource,
)


def locate_source(given: Input, options: ReaderOptions | None = None) -> tuple[type[Source], str]:
    """Its kind, and the location by which an index remembers it."""
    if isinstance(given, Mapping):
        raise UsageError("A source is a path or several documents; put a single one in a list.")
    if hasattr(type(given), "collect"):  # As in Polars and Spark.
        raise UsageError("A lazy frame has no rows yet; give the frame that it computes.")
    return next(
        (kind, location)
        for kind in SOURCE_KINDS
        if (location := kind.locate(given)) and (not options or kind.accepts(location, options))
    )


def source_identity(location: str) -> str:
    return locate_source(location)[0].identity(location)


def source_exists(location: str) -> bool:
    return locate_source(location)[0].exists(location)
