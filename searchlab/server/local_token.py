"""Keep a private index from the machine's other users, when the server was given no token."""

import secrets
from collections.abc import Callable

from starlette.datastructures import Headers

from searchlab import Index


class LocalToken:
    """Loopback is open to every local user, so a request without the token gets only what every
    local user could read from the disk."""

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


def bears(headers: Headers, token: str) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), token.encode())
