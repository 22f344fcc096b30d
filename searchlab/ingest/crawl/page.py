"""What a URL gave, and what an index remembers of that for the next crawl."""

import io
import sys
from collections.abc import Mapping
from typing import NamedTuple
from uuid import uuid4

import msgspec
import zstandard

from searchlab.ingest.crawl import GONE


class Page(msgspec.Struct, omit_defaults=True):
    """It has all that a crawl needs to go on, so a reply of 304 Not Modified is enough."""

    status: int = 200
    etag: str = ""
    last_modified: str = ""
    robots_tag: str = ""  # the header X-Robots-Tag
    redirect: str = ""
    canonical: str = ""  # another URL of the site, which stands for this one
    links: tuple[str, ...] = ()  # within the site
    sitemaps: tuple[str, ...] = ()  # of a sitemap index
    rules: str = ""  # of robots.txt
    left_out: str = ""  # why it is no document, if it is none
    # The rest describes a document's body.
    format: str = ""
    suffix: str = ""
    encoding: str = ""
    size: int = 0
    digest: str = ""
    likeness: str = ""  # a digest that the queries of its links do not change

    def __post_init__(self) -> None:
        self.links = tuple(map(sys.intern, self.links))  # Every page may list a whole menu.

    @property
    def has_moved(self) -> bool:
        """A temporary redirect may lead to a form for signing in, or to news of an outage."""
        return self.status in (301, 308)

    @property
    def has_failed(self) -> bool:
        return self.status >= 400 and self.status not in GONE

    @property
    def validators(self) -> dict[str, str]:
        headers = {"If-None-Match": self.etag, "If-Modified-Since": self.last_modified}
        return {name: value for name, value in headers.items() if value}


class Memory(NamedTuple):
    pages: Mapping[str, Page] = {}
    was_public: bool = False  # whether the host had a public address

    def packed(self) -> bytes:
        """JSON Lines in Zstandard. No two are the same, so each identifies one crawl."""
        compressor = zstandard.ZstdCompressor(write_checksum=True).compressobj()
        pieces = [compressor.compress(_line([self.was_public, uuid4().hex]))]
        pieces += (compressor.compress(_line(pair)) for pair in self.pages.items())
        return b"".join([*pieces, compressor.flush()])

    @staticmethod
    def unpacked(data: bytes) -> "Memory":
        """If it is damaged, the crawl only has to download everything."""
        lines = io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(data))
        try:
            was_public, _ = msgspec.json.decode(lines.readline(), type=tuple[bool, str])
            return Memory(
                dict(map(msgspec.json.Decoder(tuple[str, Page]).decode, lines)), was_public
            )
        except (ValueError, msgspec.MsgspecError, zstandard.ZstdError):
            return Memory()


def _line(value: object) -> bytes:
    return msgspec.json.encode(value) + b"\n"
