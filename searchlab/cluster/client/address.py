"""The address of a cluster's index: `opensearch+http://HOST:9200/NAME`."""

import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from searchlab.errors import UsageError

AUTH_VARIABLE = "SEARCHLAB_CLUSTER_AUTH"
_FORM = "opensearch+https://HOST:9200/NAME"
_DEFAULT_PORT = 9200
_MOST_NAME_BYTES = 200  # OpenSearch allows 255, and a companion index needs room for its suffix.
_PARTS = re.compile(r"opensearch\+(https?)://([^/]*)/?(.*?)/?", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(r"[\w.-]+|[\da-f:.]+")
# OpenSearch's own rules, so that a name is never a pattern, a list or the path of another API.
_BAD_NAME = re.compile(r'^[-_+]|^\.\.?$|[\\/*?"<>|,#:%\s\x00-\x1f\x7f\ud800-\udfff\ufffd]')


class Node(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Address(NamedTuple):
    is_secure: bool
    nodes: tuple[Node, ...]
    index: str  # type: ignore[assignment]  # It hides tuple.index.

    @property
    def cluster(self) -> str:
        return ",".join(map(str, self.nodes))

    def __str__(self) -> str:
        return f"opensearch+http{'s' * self.is_secure}://{self.cluster}/{self.index}"


def parse_address(text: str) -> Address:
    # A password may hold a slash, so an @ anywhere could end one. No message may repeat it.
    if "@" in text:
        raise UsageError(
            f"A cluster's address cannot hold a password or an @; set {AUTH_VARIABLE} to "
            "user:password instead."
        )
    if not (parts := _PARTS.fullmatch(text.strip())):
        raise UsageError(f"A cluster's address has the form {_FORM}, or opensearch+http://.")
    scheme, nodes, name = parts.groups()
    listed = tuple(sorted({*map(_parse_node, nodes.split(","))}))  # Their order means nothing.
    return Address(scheme.lower() == "https", listed, _checked_name(unquote(name)))


def _parse_node(text: str) -> Node:
    try:
        parts = urlsplit(f"//{text}")
        host, port = parts.hostname or "", parts.port
        if parts.netloc == text and port != 0 and _HOST.fullmatch(host):
            return Node(host.encode("idna").decode(), port or _DEFAULT_PORT)
    except ValueError:
        pass
    raise UsageError(f"The cluster's address has no valid HOST:PORT; its form is {_FORM}.")


def _checked_name(name: str) -> str:
    if not name:
        raise UsageError(f"The cluster's address names no index; its form is {_FORM}.")
    if _BAD_NAME.search(name) or name != name.lower():
        raise UsageError(
            "The name of a cluster's index is in lower case, does not start with - _ or +, "
            'and has no space nor any of \\ / * ? " < > | , # : %.'
        )
    if len(name.encode()) > _MOST_NAME_BYTES:
        raise UsageError(f"The name of a cluster's index has at most {_MOST_NAME_BYTES} bytes.")
    return name
