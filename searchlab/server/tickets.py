"""A <video> cannot send a header, so its address has a ticket: the token, but for one file only."""

import hmac
import secrets
import time

from starlette.datastructures import Headers, QueryParams
from starlette.types import Scope

VIDEO_ROUTE = "/api/video"
_LIFE = 12 * 3600  # seconds


class Tickets:
    def __init__(self, token: str | None) -> None:
        self._token = token
        self._key = secrets.token_bytes()  # A ticket tells nothing of the token.

    def issue(self, headers: Headers, id: str) -> str | None:
        """Only to a request that has the token."""
        if self._token and bears(headers, self._token):
            return self._signed(id, str(int(time.time()) + _LIFE))
        return None

    def redeemed(self, scope: Scope) -> Scope:
        """A request with a good ticket, as if it had sent the token. Any other stays as it is."""
        if self._token and scope["path"] == VIDEO_ROUTE:
            given = QueryParams(scope["query_string"])
            ticket = given.get("ticket", "")
            expiry = ticket.partition(".")[0]
            expected = self._signed(given.get("id", ""), expiry)
            if hmac.compare_digest(ticket.encode(), expected.encode()) and time.time() < int(
                expiry
            ):
                header = b"authorization", f"Bearer {self._token}".encode()
                return {**scope, "headers": [header, *scope["headers"]]}
        return scope

    def _signed(self, id: str, expiry: str) -> str:
        return f"{expiry}.{hmac.digest(self._key, ascii((id, expiry)).encode(), 'sha256').hex()}"


def bears(headers: Headers, token: str) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), token.encode())
