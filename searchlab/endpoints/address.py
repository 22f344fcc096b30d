"""The address of a model behind an endpoint: `http://HOST:PORT/v1#MODEL`.

No message repeats an address that is refused, since it may hold a password or a key.
"""

import os
import re
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from searchlab.errors import UsageError

KEY_VARIABLE = "SEARCHLAB_API_KEY"
LEAST_SECRET = 8  # characters. A shorter key is a placeholder, such as "ollama".
_FORM = "http://HOST:PORT/v1#MODEL"
_PASSAGE_BYTES = range(100, 100_001)
# A mistyped address must get our message, and must not go to the hub as a model's name.
_LIKE_AN_ENDPOINT = re.compile(r"\s*(https?:/|[\w.:@\[\]-]+:\d+[/#])", re.IGNORECASE)
_BASE = re.compile(r"https?://([a-z\d_.-]+|\[[\da-f:.]+\])(:\d+)?/[\w.~%:/-]*", re.I | re.ASCII)
_MODEL = re.compile(r"[^\s#\"'\x00-\x1f\x7f-\x9f\ud800-\udfff]+")


class Endpoint(NamedTuple):
    base: str  # up to the API's own paths, with no slash at its end
    model: str
    # For a model that embeds: what it reads before each text, and how long a passage may be.
    query_prompt: str = ""
    document_prompt: str = ""
    passage_bytes: int | None = None

    @property
    def is_secure(self) -> bool:
        return self.base.startswith("https:")

    @property
    def is_loopback(self) -> bool:
        from ipaddress import ip_address

        host = urlsplit(self.base).hostname or ""
        try:
            return ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    def __str__(self) -> str:
        given = zip(("query", "document", "passage"), self[2:], strict=True)
        options = urlencode([pair for pair in given if pair[1]], safe=":", quote_via=quote)
        root = "" if urlsplit(self.base).path else "/"
        return f"{self.base}{root}#{self.model}{'?' * bool(options)}{options}"


def is_endpoint(name: object) -> bool:
    """Whether it is meant as an endpoint's address. It need not be a valid one."""
    return isinstance(name, str) and bool(_LIKE_AN_ENDPOINT.match(name))


def without_addresses(text: str) -> str:
    """For a message that quotes a text whose addresses nobody has checked."""
    return re.sub(r"(?i)(https?:/+)\S+", r"\1…", text)


def parse_endpoint(text: str) -> Endpoint:
    base, _, fragment = text.strip().partition("#")
    model, _, options = fragment.partition("?")
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if "@" in base or "?" in base or (len(key) >= LEAST_SECRET and key in text):
        raise UsageError(
            f"An endpoint's address cannot hold a password, a key or a query; set {KEY_VARIABLE} "
            "to the key instead."
        )
    if not _BASE.fullmatch(base) or not _has_valid_host(base):
        raise UsageError(f"An endpoint's address has the form {_FORM}, or https://.")
    if not _MODEL.fullmatch(model):
        raise UsageError(f"An endpoint's address ends in its model's name, as in {_FORM}.")
    scheme, host, path, *_ = urlsplit(base)
    path = re.sub(r"/(embeddings|chat/completions)$", "", path.rstrip("/"))
    return Endpoint(f"{scheme}://{host.lower()}{path}", model, *_parse_options(options))


def _has_valid_host(base: str) -> bool:
    try:
        parts = urlsplit(base)
        return parts.port != 0 and bool((parts.hostname or "").encode("idna"))
    except ValueError:
        return False


def _parse_options(text: str) -> tuple[str, str, int | None]:
    given = dict(pairs := parse_qsl(text.encode(errors="replace").decode(), keep_blank_values=True))
    if len(given) < len(pairs) or not set(given) <= {"query", "document", "passage"}:
        raise UsageError(
            "After its model, an endpoint's address takes only ?query=PROMPT&document=PROMPT"
            f"&passage=BYTES; a key goes in {KEY_VARIABLE}."
        )
    size = given.get("passage")
    if size is not None and not (re.fullmatch(r"\d{1,6}", size) and int(size) in _PASSAGE_BYTES):
        raise UsageError(
            f"In an endpoint's address, passage= is a number of bytes from {_PASSAGE_BYTES[0]} to "
            f"{_PASSAGE_BYTES[-1]}."
        )
    return given.get("query", ""), given.get("document", ""), int(size) if size else None
