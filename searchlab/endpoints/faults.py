"""What an endpoint's failure means, in a sentence that never holds the key."""

import re
from contextlib import suppress
from http.client import responses

import msgspec

from searchlab.endpoints.address import KEY_VARIABLE, LEAST_SECRET, Endpoint
from searchlab.errors import UnavailableError
from searchlab.messages import printable, shortened

# Servers agree on neither a status nor a code for it. Older llama.cpp answers 500.
_TOO_LONG = re.compile(
    r"too (long|large|many (tokens|inputs))|context (length|size|window)|batch size"
    r"|(maximum|max|less than|more than|exceeds?) .{0,40}(tokens|length)",
    re.IGNORECASE,
)
_REASON_CHARACTERS = 200


class EndpointError(UnavailableError):
    """`status` is that of the reply, if one came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class TooLongError(EndpointError):
    """The request holds more text, or more texts, than the model takes."""


class TransientError(EndpointError):
    """The same request may succeed later."""

    pause = 0.0  # the seconds that the server asked for


def may_be_too_much(error: EndpointError) -> bool:
    return isinstance(error, TooLongError) or error.status in (400, 422)


def refusal(endpoint: Endpoint, status: int, body: bytes, key: str, is_sent: bool) -> EndpointError:
    """`is_sent` tells whether the request had the key."""
    subject = f"The endpoint {endpoint.base}"
    if 300 <= status < 400:
        return EndpointError(f"{subject} redirects, which is not followed; check it.", status)
    if status in (401, 403):  # Their texts often quote a part of the key.
        return EndpointError(f"{subject} {_key_trouble(status, key, is_sent)}.", status)
    reason = _without_key(_reason(body), key)
    told = f" ({shortened(reason, _REASON_CHARACTERS).rstrip('.')})" if reason else ""
    answered = f"{subject} answered {status} {responses.get(status, '')}".rstrip() + told
    if status == 413 or (status in (400, 422, 500) and _TOO_LONG.search(reason)):
        return TooLongError(f"{answered}.", status)
    if status in (408, 429) or (status >= 500 and status != 501):
        return TransientError(f"{answered}.", status)
    cure = "; check its path, usually /v1, and the model's name" * (status in (404, 405))
    return EndpointError(f"{answered}{cure}.", status)


def _key_trouble(status: int, key: str, is_sent: bool) -> str:
    if is_sent:
        return f"does not accept the key in {KEY_VARIABLE} for this request (status {status})"
    if key:
        return (
            "needs a key, which is never sent to another machine over plain http; "
            "use https://, or a tunnel to localhost"
        )
    return f"needs a key (status {status}); set {KEY_VARIABLE}"


def _reason(body: bytes) -> str:
    """Only the message of a JSON error. Its other fields may repeat the request."""
    found: object = None
    with suppress(ValueError, RecursionError):
        found = msgspec.json.decode(body)
    while isinstance(found, dict):
        found = found.get("error") or found.get("message") or found.get("detail")
    return printable(found[: 10 * _REASON_CHARACTERS]) if isinstance(found, str) else ""


def _without_key(text: str, key: str) -> str:
    """Any word goes that has a piece of it, since a server may cut or escape what it repeats."""
    if not key:
        return text
    size = min(len(key), LEAST_SECRET - 2)
    pieces = {key[start : start + size] for start in range(len(key) - size + 1)}
    words = text.replace(key, "[key]").split()
    return " ".join("[key]" if any(piece in word for piece in pieces) else word for word in words)
