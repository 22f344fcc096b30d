"""Keep a private index from the machine's other users, when the server was given no token."""

import secrets
from collections.abc import Callable
from pathlib import Path

from starlette.datastructures import Headers

from searchlab.store.access import is_public
from searchlab.store.catalog import CATALOG


class LocalToken:
    """Loopback is open to every local user, so a request without the token gets only what every
    local user could read from the disk."""

    def __init__(self, folder: Path, announce: Callable[[str], None]) -> None:
        """`announce` is given the token when requests begin to need it."""
        self.value = secrets.token_urlsafe(24)
        self._catalog = folder / CATALOG
        self._announce = announce
        self._is_private = not _is_public(self._catalog, if_absent=False)
        self._is_announced = self._is_private

    @property
    def to_print(self) -> str | None:
        return self.value if self._is_announced else None

    def admits(self, headers: Headers) -> bool:
        """The disk is asked each time, as `index` can make the index private at any moment."""
        was_private = self._is_private
        self._is_private = not _is_public(self._catalog, if_absent=not was_private)
        if self._is_private and not was_private:
            self._print_address()
        return not self._is_private or bears(headers, self.value)

    def admits_to_file(self, headers: Headers, path: Path) -> bool:
        """For a source file, which may have become private since it was indexed."""
        if bears(headers, self.value) or _is_public(path, if_absent=False):
            return True
        if not self._is_announced:
            self._print_address()
        return False

    def _print_address(self) -> None:
        self._is_announced = True
        self._announce(self.value)


def _is_public(path: Path, if_absent: bool) -> bool:
    try:
        return is_public(path)
    except FileNotFoundError:
        return if_absent
    except OSError:
        return False


def bears(headers: Headers, token: str) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), token.encode())
