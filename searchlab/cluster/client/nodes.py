"""One attempt at a request, sent to one of the listed nodes through opensearch-py."""

import os
import ssl
from base64 import b64encode
from collections.abc import Mapping
from ipaddress import ip_address
from itertools import count
from time import monotonic
from typing import Any

from searchlab.cluster.client.address import AUTH_VARIABLE, Address, Node
from searchlab.cluster.client.faults import NodeError, SilenceError
from searchlab.errors import SearchlabError, UnavailableError, UsageError, install_hint
from searchlab.forks import reset_in_forks
from searchlab.threads import outside_python

try:
    import opensearchpy
    from urllib3.connection import HTTPConnection, HTTPSConnection
    from urllib3.exceptions import ConnectTimeoutError, NameResolutionError, NewConnectionError
except ModuleNotFoundError:
    raise SearchlabError(f"An index on a cluster needs {install_hint('cluster')}.") from None

_CONNECT_SECONDS = 4
_REST_SECONDS = 30  # How long a node that failed is passed over.
_KEPT_SOCKETS = 32
_EVERY_STATUS = range(600)


class _Socket(HTTPConnection):
    """urllib3's own limit for connecting would also cut off the sending of a large body."""

    def connect(self) -> None:
        patience: Any = self.timeout
        self.timeout = _CONNECT_SECONDS
        super().connect()
        self.timeout = patience
        if self.sock:
            self.sock.settimeout(patience)


class _SecureSocket(_Socket, HTTPSConnection):
    pass


class _QuietClient(opensearchpy.Urllib3HttpConnection):
    """Its base logs whole requests, and prints a traceback for faults that we handle."""

    def __init__(self, node: Node, **options: Any) -> None:
        super().__init__(*node, **options)
        pool: Any = self.pool
        pool.ConnectionCls = _SecureSocket if self.use_ssl else _Socket

    def _ignore(self, *_: Any, **__: Any) -> None:
        pass

    log_request_success = log_request_fail = _raise_warnings = _ignore


class NodePool:
    """Nodes take turns. Only those that the user listed are ever contacted."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._headers = _credentials(address)
        self._tls = ssl.create_default_context() if address.is_secure else None
        self._turns = count()
        self._resting: dict[Node, float] = {}
        self.has_answered = False
        self.reset()
        reset_in_forks(self)

    def reset(self) -> None:
        """A fork must not share its parent's sockets."""
        self._clients = {
            node: _QuietClient(
                node,
                use_ssl=self._address.is_secure,
                ssl_context=self._tls,
                headers=self._headers,
                pool_maxsize=_KEPT_SOCKETS,
            )
            for node in self._address.nodes
        }

    @property
    def has_credentials(self) -> bool:
        return bool(self._headers)

    def _next_node(self) -> Node:
        nodes = self._address.nodes
        if resting := self._resting:
            now = monotonic()
            awake = tuple(node for node in nodes if resting.get(node, 0) < now)
            nodes = awake or (min(nodes, key=resting.__getitem__),)
        return nodes[next(self._turns) % len(nodes)]

    def send(
        self, method: str, url: str, body: bytes | None, headers: Mapping[str, str], seconds: float
    ) -> tuple[int, str]:
        """The reply's status and text. A redirect is returned, and never followed."""
        node = self._next_node()
        try:
            with outside_python.get()():
                status, _, text = self._clients[node].perform_request(
                    method, url, None, body, seconds, _EVERY_STATUS, headers
                )
        except opensearchpy.ConnectionError as error:
            self._resting[node] = monotonic() + _REST_SECONDS
            raise _explained(node, error, self.has_answered or self._address.is_secure) from None
        self.has_answered = True
        return status, text


def _explained(
    node: Node, error: opensearchpy.ConnectionError, is_scheme_known: bool
) -> SearchlabError:
    cause: Any = error.info
    if isinstance(error, opensearchpy.ConnectionTimeout):
        return SilenceError(f"{node} gave no reply in time")
    if isinstance(cause, NameResolutionError):
        return NodeError(f"the name {node.host} is not known")
    if isinstance(cause, NewConnectionError | ConnectTimeoutError):
        return NodeError(f"nothing answers at {node}")
    inner = cause.args[0] if isinstance(error, opensearchpy.SSLError) else None
    if isinstance(inner, ssl.SSLCertVerificationError):
        return UnavailableError(
            f"The certificate of {node} is not trusted ({inner.verify_message.rstrip('.')}); "
            "for a private authority, set SSL_CERT_FILE to its certificate."
        )
    if isinstance(inner, ssl.SSLError) and not isinstance(inner, ssl.SSLEOFError):
        return NodeError(f"TLS failed at {node}, which may take only opensearch+http://")
    hint = "" if is_scheme_known else ", and may take only opensearch+https://"
    return NodeError(f"{node} cut the connection{hint}")


def _credentials(address: Address) -> dict[str, str]:
    """A line break is left when the variable is filled from a file."""
    if not (secret := os.environ.get(AUTH_VARIABLE, "").strip("\r\n")):
        return {}
    if ":" not in secret:
        raise UsageError(f"{AUTH_VARIABLE} must have the form user:password.")
    if not address.is_secure and not all(_is_loopback(node.host) for node in address.nodes):
        raise UsageError(
            f"{AUTH_VARIABLE} would travel unencrypted to {address.cluster}; "
            "use opensearch+https://, or unset it."
        )
    return {"authorization": f"Basic {b64encode(os.fsencode(secret)).decode()}"}


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
