"""The URLs that a site lists in its sitemaps (sitemaps.org): XML or text, perhaps gzipped."""

import gzip
import io
import re
import zlib
from codecs import BOM_UTF8
from email.message import Message
from xml.parsers import expat

from searchlab.ingest.compression import GZIP_MAGIC
from searchlab.ingest.crawl import FetchError
from searchlab.ingest.crawl.connection import Reply
from searchlab.ingest.crawl.page import Page
from searchlab.ingest.crawl.scope import MAX_LINKS, Scope

MAX_BYTES = 50 << 20
SITEMAP = "a sitemap"

_ROOT = re.compile(rb"<(?:\w+:)?(?:urlset|sitemapindex)[\s>]")
_HEAD_BYTES = 4096


class SitemapReader:
    role = "sitemap "
    is_journaled = True

    def limit(self, url: str, headers: Message) -> int:
        return MAX_BYTES

    def read(self, scope: Scope, url: str, reply: Reply) -> Page:
        data = reply.body
        if data.startswith(GZIP_MAGIC):
            try:
                data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
            except (EOFError, OSError, zlib.error):
                raise FetchError("its gzip is damaged") from None
        if reply.is_cut or len(data) > MAX_BYTES:
            raise FetchError(f"a sitemap can have at most {MAX_BYTES >> 20} MB")
        data = data.removeprefix(BOM_UTF8).lstrip()
        if data.startswith(b"http"):
            lines = data.decode(errors="replace").splitlines()
            return Page(links=scope.links_within(url, filter(None, lines)), left_out=SITEMAP)
        if not is_xml_sitemap(data):  # It may be a page that says "not found", or "back soon".
            return Page()
        found = _locations(data)
        inner = filter(None, (scope.resolve(url, link) for link in found["sitemap"][:MAX_LINKS]))
        links = scope.links_within(url, found["url"])
        return Page(links=links, sitemaps=tuple(inner), left_out=SITEMAP)


def is_xml_sitemap(data: bytes) -> bool:
    head = data[:_HEAD_BYTES].removeprefix(BOM_UTF8).lstrip()
    return head.startswith(b"<") and bool(_ROOT.search(head))


def _locations(data: bytes) -> dict[str, list[str]]:
    """The text of each <loc>, by its parent: <url>, or in an index <sitemap>."""
    found: dict[str, list[str]] = {"url": [], "sitemap": []}
    path: list[str] = []
    text: list[str] = []

    def start(name: str, attributes: object) -> None:
        path.append(name.rpartition(":")[2])
        text.clear()

    def end(name: str) -> None:
        if path.pop() == "loc" and len(path) == 2 and path[1] in found:
            found[path[1]].append("".join(text).strip())

    def refuse(*declaration: object) -> None:
        raise FetchError("it declares XML entities, which no sitemap needs")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.EntityDeclHandler = text.append, refuse
    try:
        parser.Parse(data, True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise FetchError(f"it is not valid XML ({error})") from None
    return found
