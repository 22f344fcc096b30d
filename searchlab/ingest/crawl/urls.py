"""One spelling for each URL, so that a page is fetched once and has one id."""

import re
from base64 import b64encode
from string import ascii_letters, digits
from urllib.parse import quote, unquote_to_bytes, urljoin, urlsplit

from searchlab.errors import UsageError, import_extra

PORTS = {"http": 80, "https": 443}

_UNRESERVED = frozenset(ascii_letters + digits + "-._~")
_IN_PATHS = "%/!$&'()*+,;=:@"
_ESCAPE = re.compile(r"%([0-9a-fA-F]{2})?")
_HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-f:.]*:[0-9a-f:.]*", re.ASCII)
_BLANKS = "".join(map(chr, range(33)))
_CREDENTIALS = re.compile(r"(?s)(?<=//).*@")
_PATH_SESSION = re.compile(r"(?i);(?:jsessionid|phpsessid|sessionid|sid)=[^/;]*")
# A short `sid` or `session` is as likely to be the number of a story or of a talk.
_QUERY_SESSION = re.compile(
    r"(?i)(?:jsessionid|phpsessid|aspsessionid\w*|sess(?:ion)?_?id|cfid|cftoken"
    r"|utm_\w+|fbclid|gclid|msclkid)=.*|(?:sid|sess|session)=[0-9a-z_-]{16,}"
)
_INDEX_PAGE = re.compile(r"/(?:index\.(?:html?|php))?\Z")


def normalised(url: str, keeps_session: bool = False) -> str | None:
    """As RFC 3986 says, and with no fragment, credentials or session. None if it is not HTTP."""
    try:
        parts = urlsplit(_as_browsers_read(url))
        host, port = parts.hostname or "", parts.port
        if not host.isascii():
            host = import_extra("idna", "sites", host).encode(host, uts46=True).decode()
        path, query = _escaped(parts.path, _IN_PATHS), _escaped(parts.query, _IN_PATHS + "?[]")
    except ValueError:
        return None
    if parts.scheme not in PORTS or not _HOST.fullmatch(host):
        return None
    if not keeps_session:
        path = _PATH_SESSION.sub("", path)
        query = "&".join(pair for pair in query.split("&") if not _QUERY_SESSION.fullmatch(pair))
    host = f"[{host}]" if ":" in host else host
    host += "" if port in (None, PORTS[parts.scheme]) else f":{port}"
    return f"{parts.scheme}://{host}{_without_dots(path)}{'?' * bool(query)}{query}"


def resolved(base: str, link: str, keeps_session: bool = False) -> str | None:
    try:
        return normalised(urljoin(base, _as_browsers_read(link)), keeps_session)
    except ValueError:
        return None


def start_url(given: str) -> str:
    if url := normalised(given):
        return url
    shown = _CREDENTIALS.sub("", given)
    raise UsageError(f"{shown!r} is not the address of a site, such as https://HOST/PATH/.")


def authorization(given: str) -> str:
    """The header for the user and password that a URL has, if it has any."""
    parts = urlsplit(_as_browsers_read(given))
    if not (parts.username or parts.password):
        return ""
    return (
        "Basic " + b64encode(unquote_to_bytes(f"{parts.username}:{parts.password or ''}")).decode()
    )


def split_origin(url: str) -> tuple[str, str]:
    """A normalised URL's scheme and host, and its path and query."""
    end = url.index("/", len("https://"))
    return url[:end], url[end:]


def page_name(url: str) -> str:
    """What `/guide`, `/guide/`, `/guide/index.html` and `/guide/?from=menu` have in common."""
    return _INDEX_PAGE.sub("", url.partition("?")[0])


def _as_browsers_read(url: str) -> str:
    path, mark, query = url.partition("#")[0].strip(_BLANKS).partition("?")
    return path.replace("\\", "/") + mark + query


def _escaped(text: str, safe: str) -> str:
    return _ESCAPE.sub(_one_escape, quote(text, safe, errors="surrogateescape"))


def _one_escape(found: re.Match[str]) -> str:
    character = chr(int(found[1], 16)) if found[1] else "%"
    return character if character in _UNRESERVED else f"%{ord(character):02X}"


def _without_dots(path: str) -> str:
    """`urljoin` leaves those of an absolute URL, and those that were written as %2e."""
    if "/." not in path:
        return path or "/"
    kept: list[str] = []
    for segment in path.split("/")[1:]:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    return "/" + "/".join(kept + [""] * path.endswith(("/.", "/..")))
