"""Requests to an endpoint: bounded in time and size, retried while it is busy, never redirected."""

import logging
import os
import ssl
import time
import weakref
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from itertools import count, islice
from random import uniform
from threading import Thread
from typing import Any, TypeVar

import httpx2
import msgspec

from searchlab.cancellation import cancellable, stop_if_cancelled
from searchlab.endpoints.address import KEY_VARIABLE, Endpoint
from searchlab.endpoints.faults import EndpointError, TransientError, refusal
from searchlab.errors import UsageError
from searchlab.forks import reset_in_forks
from searchlab.http_times import retry_after

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_SECONDS = 10.0
REPLY_SECONDS = 300.0  # A server may first have to load its model.
MAX_REPLY_BYTES = 32_000_000
FIRST_PAUSE_SECONDS = 0.5  # It doubles.
TRIES = 7  # They span half a minute.
FEW_TRIES = 4  # where someone waits for a search
MAX_PAUSE_SECONDS = 120  # that a server can ask for
IN_FLIGHT = 4
_TICK_SECONDS = 0.1  # between looks at whether the work is cancelled


class Client:
    """Threads may share it. It reads the key for each request, and keeps no copy."""

    def __init__(self, endpoint: Endpoint, tries: int = TRIES) -> None:
        self.endpoint, self._tries = endpoint, tries
        self._subject = f"The endpoint {endpoint.base}"
        self._has_answered = False
        self.reset()
        reset_in_forks(self)

    def reset(self) -> None:
        self._http: httpx2.Client | None = None

    def post(self, path: str, json: Mapping[str, Any]) -> dict[str, Any]:
        """`path` lies below the address, as "embeddings" does. The request may arrive twice.

        It raises `EndpointError`, or its subclass `TooLongError`.
        """
        return self._request(path, msgspec.json.encode(json))

    def get(self, path: str) -> dict[str, Any]:
        return self._request(path, None)

    def _request(self, path: str, content: bytes | None) -> dict[str, Any]:
        for tried in count(1):
            try:
                return self._attempt(f"{self.endpoint.base}/{path.lstrip('/')}", content)
            except TransientError as fault:
                if tried == self._tries or fault.pause > MAX_PAUSE_SECONDS:
                    self._has_answered = False  # The next request need not wait as long.
                    asked = f", and asks for a pause of {fault.pause:,.0f} s" * (fault.pause > 0)
                    message = f"{str(fault).rstrip('.')}{asked}; try again later."
                    raise EndpointError(message, fault.status) from None
                if fault.pause >= 5:
                    log.info("%s asks for a pause of %.0f s.", self._subject, fault.pause)
                _pause(max(fault.pause, FIRST_PAUSE_SECONDS * 2 ** (tried - 1) * uniform(0.75, 1)))
        raise AssertionError

    def _attempt(self, url: str, content: bytes | None) -> dict[str, Any]:
        key = _key()
        is_sent = bool(key) and (self.endpoint.is_secure or self.endpoint.is_loopback)
        headers = {"Authorization": f"Bearer {key}"} if is_sent else {}
        try:
            reply, body = _in_background(lambda: self._exchange(url, content, headers))
        except (TimeoutError, httpx2.ReadTimeout, httpx2.WriteTimeout):
            raise EndpointError(f"{self._subject} gave no reply in {REPLY_SECONDS:g} s.") from None
        except (httpx2.HTTPError, OSError) as error:
            raise self._unreached(error) from None
        self._has_answered = True
        if not reply.is_success:
            fault = refusal(self.endpoint, reply.status_code, body, key, is_sent)
            if isinstance(fault, TransientError):
                fault.pause = retry_after(reply.headers)
            raise fault
        try:
            return msgspec.json.decode(body, type=dict)
        except (ValueError, RecursionError):
            raise EndpointError(
                f"{self._subject} did not reply with a valid JSON object; check its path, "
                "usually /v1.",
                reply.status_code,
            ) from None

    def _exchange(
        self, url: str, content: bytes | None, headers: Mapping[str, str]
    ) -> tuple[httpx2.Response, bytes]:
        method, body = "GET" if content is None else "POST", bytearray()
        with self._pool().stream(method, url, content=content, headers=headers) as reply:
            for piece in reply.iter_raw():  # Nothing is unpacked, so the limit holds.
                stop_if_cancelled()
                body += piece
                if len(body) > MAX_REPLY_BYTES:
                    limit = f"{MAX_REPLY_BYTES / 1e6:g} MB"
                    raise EndpointError(f"{self._subject} sent a reply of over {limit}.")
        return reply, bytes(body)

    def _pool(self) -> httpx2.Client:
        if self._http is None:
            trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            if is_secure := self.endpoint.is_secure:  # Loading them is slower than a local request.
                trust.load_default_certs()
            self._http = httpx2.Client(
                headers={"Content-Type": "application/json", "Accept-Encoding": "identity"},
                timeout=httpx2.Timeout(REPLY_SECONDS, connect=CONNECT_SECONDS),
                follow_redirects=False,
                verify=trust,
                # A proxy of the environment could read plain http, and cannot reach our loopback.
                trust_env=is_secure and not self.endpoint.is_loopback,
            )
            weakref.finalize(self, self._http.close)
        return self._http

    def _unreached(self, error: BaseException) -> EndpointError:
        """The library's own messages may quote what the server sent."""
        causes = [error]
        while cause := causes[-1].__cause__ or causes[-1].__context__:
            causes.append(cause)
        for cause in causes:
            if isinstance(cause, ssl.SSLCertVerificationError):
                return EndpointError(
                    f"{self._subject} has a certificate that is not trusted "
                    f"({cause.verify_message.rstrip('.')}); SSL_CERT_FILE can name its authority."
                )
        details = (getattr(cause, "strerror", None) for cause in causes)
        detail = next(filter(None, details), type(error).__name__)
        if not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            return TransientError(f"{self._subject} broke off its reply ({detail}).")
        # An address that has never answered is more likely wrong than restarting.
        if self._has_answered:
            return TransientError(f"{self._subject} can no longer be reached ({detail}).")
        return EndpointError(f"{self._subject} cannot be reached ({detail}); is it running?")


def in_flight(
    request: Callable[[Item], Result], items: Iterable[Item], most: int = IN_FLIGHT
) -> Generator[tuple[Item, Result], None, None]:
    """Each item with its result, as they come. A failure, or closing it, cancels the rest."""
    with cancellable() as cancelled:
        context = copy_context()
    pool, waiting = ThreadPoolExecutor(most), iter(items)
    running: dict[Future[Result], Item] = {}
    try:
        while True:
            for item in islice(waiting, most - len(running)):
                running[pool.submit(context.copy().run, request, item)] = item
            if not running:
                return
            done, _ = wait(running, return_when=FIRST_COMPLETED)
            for future in sorted(done, key=lambda future: future.exception() is not None):
                yield running.pop(future), future.result()
    finally:
        cancelled.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _key() -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{KEY_VARIABLE} holds a character that no key has; set it again.")
    return key


def _in_background(work: Callable[[], Result]) -> Result:
    """A blocked read hears neither a cancellation nor a deadline, so a daemon thread does it."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    stop_if_cancelled()
    deadline = time.monotonic() + REPLY_SECONDS
    with cancellable() as abandoned:
        Thread(target=copy_context().run, args=[run], name="endpoint", daemon=True).start()
    try:
        while not wait([outcome], _TICK_SECONDS).done:
            stop_if_cancelled()
            if time.monotonic() > deadline:
                raise TimeoutError
        return outcome.result()
    finally:
        abandoned.set()


def _pause(seconds: float) -> None:
    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0:
        time.sleep(min(left, _TICK_SECONDS))
        stop_if_cancelled()
