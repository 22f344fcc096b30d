"""What a reply holds: which kind of document, in which encoding, and with which links."""

import hashlib
import io
import mimetypes
import re
from collections.abc import Callable
from contextlib import suppress
from email.message import Message
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from searchlab.errors import UnreadableError
from searchlab.ingest.charsets import choose_encoding, is_narrow_text
from searchlab.ingest.crawl import FetchError
from searchlab.ingest.crawl.connection import Reply
from searchlab.ingest.crawl.page import Page
from searchlab.ingest.crawl.page_links import PageLinks, find_links
from searchlab.ingest.crawl.robots import directives
from searchlab.ingest.crawl.scope import Scope
from searchlab.ingest.crawl.sitemaps import SitemapReader, is_xml_sitemap
from searchlab.ingest.format_choice import choose_format
from searchlab.ingest.formats import FORMATS
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.reader_options import ReaderOptions

MAX_TEXT_BYTES = 30_000_000
MAX_FILE_BYTES = 100_000_000
NO_DOCUMENT = "not a document"
NOINDEX = "marked noindex"

_TYPES = mimetypes.MimeTypes()  # Python's own table, which is the same on every machine
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_MEDIA = re.compile(r"(?:image|audio|video|font)/")
_OF_NO_USE = re.compile(
    rf"{_MEDIA.pattern}|text/(?:css|event-stream)|.*(?:javascript|(?:rss|atom)\+xml)"
)
_NEVER_READ = re.compile(
    r"\.(?:zip|tar|tgz|bz2|xz|7z|rar|whl|jar|deb|rpm|dmg|iso|exe|msi|webp|mkv)"
)
_FORMAT_OF = {suffix: row for row in FORMATS.values() for suffix in row.suffixes.split()}
_CANONICAL = re.compile(r"""(?i)<([^<>]*)>[^<]*?;\s*rel\s*=\s*"?canonical\b""")
_LINK_QUERY = re.compile(rb"""\?[\w.-]++=[^"'\s<>?]*+(?=["'])""")


def is_no_document(url: str) -> bool:
    """Whether its name alone shows that it is not worth a request."""
    suffix = _suffix(urlsplit(url).path)
    return bool(_NEVER_READ.fullmatch(suffix) or _MEDIA.match(_TYPES.types_map[1].get(suffix, "")))


def may_have_links(url: str) -> bool:
    suffix = _suffix(urlsplit(url).path)
    return suffix != ".txt" and _FORMAT_OF.get(suffix) in (None, FORMATS["html"])


class DocumentReader:
    role = ""
    is_journaled = True

    def __init__(self, options: ReaderOptions) -> None:
        self._options = options

    def limit(self, url: str, headers: Message) -> int:
        kind, stated = _media_type(headers), headers.get("Content-Length", "")
        if _OF_NO_USE.match(kind):
            return 0
        most = MAX_TEXT_BYTES if kind.startswith("text/") else MAX_FILE_BYTES
        if stated.isascii() and stated.isdigit() and float(stated) > most:
            raise _too_large(most)
        return most

    def read(self, scope: Scope, url: str, reply: Reply) -> Page:
        headers, body = reply.headers, reply.body
        if reply.is_cut:
            raise _too_large(len(body))
        if _OF_NO_USE.match(_media_type(headers)):
            return Page(left_out=NO_DOCUMENT)
        if _media_type(headers) not in _HTML_TYPES and is_xml_sitemap(body):
            return SitemapReader().read(scope, url, reply)
        page = Page(suffix=_choose_suffix(url, headers), size=len(body))
        try:
            found = self._look_into(url, reply, page)
        except UnreadableError as error:
            return Page(left_out=error.args[1].removeprefix("it is "))
        asked = directives(headers, found.robots)
        base = (found.base and scope.resolve(url, found.base)) or url
        if "nofollow" not in asked:
            page.links = scope.links_within(base, found.links)
        if "noindex" in asked:
            return Page(links=page.links, left_out=NOINDEX)
        named = _CANONICAL.search(",".join(headers.get_all("Link", [])))
        where, link = (url, named[1]) if named else (base, found.canonical)
        page.canonical = "".join(scope.links_within(where, [link])) if link else ""
        page.digest = hashlib.sha256(body).hexdigest()
        page.likeness = hashlib.sha256(_LINK_QUERY.sub(b"", body)).hexdigest()[:32]
        return page

    def _look_into(self, url: str, reply: Reply, page: Page) -> PageLinks:
        """Note its format and its encoding in `page`."""
        file, options = InputFile(url, Path(), io.BytesIO(reply.body), page.suffix), self._options
        body = file.first_bytes(MAX_TEXT_BYTES)  # It may be a gzipped file.
        encoding: str | None = options.encoding
        if not encoding and (page.suffix == ".html" or is_narrow_text(body)):
            encoding, is_guess = choose_encoding(
                body, _parameter(reply.headers.get_content_charset)
            )
            page.encoding = "" if is_guess else encoding or ""  # The reader warns of a guess.
        file.given_encoding = encoding
        page.format = choose_format(file, options.read_as, options.records).name
        if page.format != "html":
            return PageLinks()
        return find_links(body.decode(encoding or "utf-8", "replace"))


def _choose_suffix(url: str, headers: Message) -> str:
    """Readers go by a file's suffix. The type comes first, but text/plain says too little."""
    kind = _media_type(headers)
    if kind in _HTML_TYPES:
        return ".html"
    named = _suffix(_parameter(headers.get_filename) or urlsplit(url).path)
    typed = ".md" if kind == "text/markdown" else _TYPES.guess_extension(kind) or ""
    if kind == "text/plain" and (not named or _FORMAT_OF.get(named) is FORMATS["html"]):
        return ".txt"
    return typed if typed in _FORMAT_OF and named not in _FORMAT_OF else named


def _parameter(get: Callable[[], str | None]) -> str:
    """Python's parser fails on some malformed parameters, and passes others on as they are."""
    with suppress(ValueError, TypeError):
        return (get() or "").encode(errors="replace").decode()
    return ""


def _media_type(headers: Message) -> str:
    return headers.get_content_type() if "Content-Type" in headers else ""


def _suffix(path: str) -> str:
    name = unquote(path).lower().removesuffix(".gz")
    return "" if name.endswith("/") else PurePosixPath(name).suffix


def _too_large(limit: int) -> FetchError:
    return FetchError(f"it has over {limit / 1e6:g} MB, which is the limit")
