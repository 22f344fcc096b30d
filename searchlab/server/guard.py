"""Who may ask: every request passes here before any route reads it."""

import re
import secrets
from asyncio import CancelledError
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from searchlab import Index, UsageError
from searchlab.server.schemas import Reply, refusal
from searchlab.server.tickets import Tickets, bears

MAX_BODY = 1_000_000
MAX_FILE_BODY = 30_000_000
MIN_TOKEN = 16
IMAGE_ROUTE = "/api/search/image"
_FILE_ROUTES = IMAGE_ROUTE, "/api/judging/queries/file", "/api/judging/grades/file"
_OPEN_ROUTES = "/api/health", "/api/openapi.json"  # They tell nothing of the index.
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' blob:; media-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "cache-control": "no-cache",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    names: tuple[str, ...] = ()  # host names by which other machines reach this one
    token: str | None = None

    def __post_init__(self) -> None:
        if self.token is None:
            if self.names or not _is_loopback(self.host):
                raise UsageError(
                    "A server that other machines can reach needs a token; set SEARCHLAB_TOKEN."
                )
        elif len(self.token) < MIN_TOKEN or not re.fullmatch("[!-~]+", self.token):
            raise UsageError(f"A token is {MIN_TOKEN} or more ASCII characters, with no space.")

    def knows(self, host: str) -> bool:
        """Guard against DNS rebinding, which needs a host name: an IP address is safe."""
        name = _without_port(host)
        is_named = name in map(_without_port, (self.host, *self.names))
        return is_named or _is_loopback(name) or bool(_address(name) and self.token)


class LocalToken:
    """For a server that was given no token. Loopback is open to every local user, so a request
    without this one gets only what every local user could read from the disk."""

    def __init__(self, index: Index, announce: Callable[[str], None]) -> None:
        """`announce` is given the token when requests begin to need it."""
        self.value = secrets.token_urlsafe(24)
        self._index = index
        self._announce = announce
        self._is_private = self._is_announced = not index.is_public()

    @property
    def to_print(self) -> str | None:
        return self.value if self._is_announced else None

    def admits(self, headers: Headers) -> bool:
        """The disk is asked each time, as `index` can make the index private at any moment."""
        was_private = self._is_private
        if (is_public := self._index.is_public()) is not None:  # A missing index stays as it was.
            self._is_private = not is_public
        if self._is_private and not was_private:
            self._print_address()
        return not self._is_private or bears(headers, self.value)

    def demand(self, headers: Headers) -> bool:
        """Whether the request has the token. If not, make sure that the token has been printed."""
        if not (has_token := bears(headers, self.value)) and not self._is_announced:
            self._print_address()
        return has_token

    def _print_address(self) -> None:
        self._is_announced = True
        self._announce(self.value)


class Guard:
    def __init__(
        self, app: ASGIApp, access: Access, local_token: LocalToken | None, tickets: Tickets
    ) -> None:
        self._app = app
        self._tickets = tickets
        self._access = access
        self._local_token = local_token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope = self._tickets.redeemed(scope)
        headers, path = Headers(scope=scope), scope["path"]
        is_withheld = has_begun = False
        limit, received = MAX_FILE_BODY if path in _FILE_ROUTES else MAX_BODY, 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            _check_size(received, limit)
            return message

        async def send_with_headers(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun = True
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        async def send_if_still_admitted(message: Message) -> None:
            """The commit that the request has read may be the one that made the index private."""
            nonlocal is_withheld
            if message["type"] == "http.response.start" and not self._admits(headers, path):
                is_withheld = True
                await self._token_refusal()(scope, receive, send_with_headers)
            if not is_withheld:
                await send_with_headers(message)

        try:
            self._check_sender(headers, path)
            if not self._admits(headers, path):
                return await self._token_refusal()(scope, receive, send_with_headers)
            _check_size(int(headers.get("content-length", 0)), limit)
        except HTTPException as error:
            refused = refusal(error.status_code, error.detail, error.headers)
            return await refused(scope, receive, send_with_headers)
        try:
            await self._app(scope, receive_within_limit, send_if_still_admitted)
        except CancelledError:  # The server has stopped waiting, and would print a traceback.
            if not has_begun:
                await refusal(503, "The server is stopping.")(scope, receive, send_with_headers)

    def _check_sender(self, headers: Headers, path: str) -> None:
        host = headers.get("host", "")
        if not self._access.knows(host):
            cure = "use the address that it printed, or start it with this name allowed"
            raise HTTPException(403, f"This server is not known as {host!r:.80}; {cure}.")
        if not path.startswith("/api/"):
            return  # The page's files are public, so any site may link to a search.
        # A browser sends no Origin for a picture or a script, but does say whose page wants it.
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if is_foreign or headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            raise HTTPException(403, "Only this server's own page may call it from a browser.")

    def _admits(self, headers: Headers, path: str) -> bool:
        if not path.startswith("/api/") or path in _OPEN_ROUTES:
            return True
        if self._access.token is not None:
            return bears(headers, self._access.token)
        return self._local_token is None or self._local_token.admits(headers)

    def _token_refusal(self) -> Reply:
        cause = "This server needs its token, as the header 'Authorization: Bearer TOKEN'."
        if self._access.token is None:
            cause += " Its index is private, and the token is in the address that it printed."
        return refusal(401, cause, {"www-authenticate": "Bearer"})


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"This request's body can have at most {limit:,} bytes.")


def _without_port(host: str) -> str:
    name, colon, port = host.rpartition(":")
    has_port = colon and port.isdecimal() and not _address(host)
    return (name if has_port else host).strip("[]").lower()


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    return address.is_loopback if (address := _address(host)) else host.lower() == "localhost"
