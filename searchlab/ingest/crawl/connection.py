"""One request to a checked address, within limits of time and size. It follows no redirect."""

import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from email.message import Message
from http.client import HTTPException
from threading import Event, Timer
from typing import NamedTuple
from urllib.parse import urlsplit

from urllib3 import BaseHTTPResponse
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import DecodeError, HTTPError, NewConnectionError, ReadTimeoutError

from searchlab.ingest.crawl import FetchError, OutageError
from searchlab.ingest.crawl.urls import PORTS

SILENT_SECONDS = 20.0
REPLY_SECONDS = 120.0

_PIECE_BYTES = 1 << 18


class Reply(NamedTuple):
    status: int
    headers: Message
    body: bytes = b""  # unpacked
    is_cut: bool = False  # whether the body is longer than was allowed


BodyLimit = Callable[[Message], int]  # The most bytes to read, given the headers. 0 reads none.


class TooSlowError(OutageError):
    """Asking again would only take as long."""


class Connection:
    """To one origin. It stays open between requests if the server lets it."""

    def __init__(self, origin: str, addresses: Sequence[str]) -> None:
        self._origin = urlsplit(origin)
        self._addresses = list(addresses)
        self._open: HTTPConnection | None = None

    def get(self, target: str, headers: Mapping[str, str], limit: BodyLimit) -> Reply:
        try:
            return self._exchange(self._connected(), target, headers, limit)
        except BaseException as error:
            self.close()
            if isinstance(error, TimeoutError | ReadTimeoutError):
                raise TooSlowError(f"the server was silent for {SILENT_SECONDS:g} s") from None
            if isinstance(error, DecodeError):
                raise FetchError("its compressed reply is damaged") from None
            if isinstance(error, OSError | HTTPError | HTTPException):
                raise OutageError(_described(error)) from None
            raise

    def close(self) -> None:
        if self._open:
            self._open.close()
        self._open = None

    def _connected(self) -> HTTPConnection:
        if self._open and self._open.is_connected:
            return self._open
        for _ in self._addresses[1:]:
            with suppress(HTTPError):
                return self._connect()
            self._addresses.append(self._addresses.pop(0))
        return self._connect()

    def _connect(self) -> HTTPConnection:
        self.close()
        scheme, name = self._origin.scheme, self._origin.hostname
        address, port = self._addresses[0], self._origin.port
        port = PORTS[scheme] if port is None else port
        if scheme == "https":  # The certificate must be for the name.
            self._open = HTTPSConnection(
                address, port, timeout=SILENT_SECONDS, server_hostname=name
            )
        else:
            self._open = HTTPConnection(address, port, timeout=SILENT_SECONDS)
        self._open.connect()
        return self._open

    def _exchange(
        self, http: HTTPConnection, target: str, headers: Mapping[str, str], limit: BodyLimit
    ) -> Reply:
        with _deadline(wire := http.sock):
            sent = {"Host": self._origin.netloc, "Accept-Encoding": "gzip", **headers}
            http.request("GET", target, headers=sent, preload_content=False)
            if hasattr(socket, "TCP_QUICKACK"):  # A server may hold its body until we acknowledge.
                wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            with http.getresponse() as response:
                reply = _read(response, limit)
                if not response.isclosed():  # The rest of the body is in the way.
                    self.close()
        return reply


def _read(response: BaseHTTPResponse, limit: BodyLimit) -> Reply:
    headers = Message()
    for name, value in response.headers.items():
        headers[name] = value
    if response.status == 304:
        response.read(1)  # It has no body, and this frees the connection.
    if response.status not in (200, 203) or not (most := limit(headers)):
        return Reply(response.status, headers)
    body = bytearray()
    # urllib3 unpacks no more than it is asked for, so a gzip bomb ends here too.
    while len(body) <= most and (piece := response.read(_PIECE_BYTES)):
        body += piece
    is_cut = len(body) > most
    del body[most:]
    return Reply(200, headers, bytes(body), is_cut)


@contextmanager
def _deadline(wire: socket.socket) -> Iterator[None]:
    """A socket's timeout is for each read, so it cannot end a reply that comes byte by byte."""
    expired = Event()

    def hang_up() -> None:
        expired.set()
        with suppress(OSError):
            socket.socket.shutdown(wire, socket.SHUT_RDWR)

    timer = Timer(REPLY_SECONDS, hang_up)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if expired.is_set():
            raise TooSlowError(f"its reply took over {REPLY_SECONDS:g} s") from None


def _described(error: BaseException) -> str:
    """urllib3's own messages name its objects."""
    cause = error.__cause__ or error
    if message := getattr(cause, "verify_message", None):
        return f"its certificate is not trusted ({message.rstrip('.')})"
    detail = getattr(cause, "strerror", None) or type(cause).__name__
    has_connected = not isinstance(error, NewConnectionError)
    return f"the connection {'failed' if has_connected else 'could not be made'} ({detail})"
