"""Ask one host politely: one request at a time, with pauses, and again if it is only busy."""

import logging
import time
from collections.abc import Mapping
from http.client import responses
from urllib.parse import urlsplit

from searchlab.cancellation import stop_if_cancelled
from searchlab.http_times import retry_after
from searchlab.ingest.crawl import AGENT, CrawlEndedError, FetchError, OutageError
from searchlab.ingest.crawl.addresses import Addresses, look_up
from searchlab.ingest.crawl.connection import BodyLimit, Connection, Reply, TooSlowError
from searchlab.ingest.crawl.scope import Scope
from searchlab.ingest.crawl.urls import split_origin

log = logging.getLogger(__name__)

MAX_PAUSE_SECONDS = 300  # that a site can ask for
MAX_CRAWL_BYTES = 10_000_000_000

_TRIES = 3
_LEAST_BACKOFF_SECONDS = 0.1
_BUSY = (408, 429, 500, 502, 503, 504)


class Fetcher:
    def __init__(self, scope: Scope, delay: float, authorization: str, was_public: bool) -> None:
        self.addresses: Addresses = look_up(urlsplit(scope.start).hostname or "", was_public)
        self._connections = {
            origin: Connection(origin, self.addresses.usable)
            for origin in (scope.origin, scope.secure_origin)
        }
        self._headers = {"User-Agent": AGENT, "Accept": "*/*"}
        if authorization:
            self._headers["Authorization"] = authorization
        self._delay = delay
        self._last_reply = -float("inf")
        self._pause = 0.0  # before the next request, if that must be longer than the delay
        self._bytes = 0

    def slow_down(self, delay: float) -> None:
        if delay > max(self._delay, MAX_PAUSE_SECONDS):
            raise CrawlEndedError(_too_long("between requests"))
        if delay > self._delay:
            log.info("The site's robots.txt asks for %g s between requests.", delay)
            self._delay = delay

    def get(self, url: str, headers: Mapping[str, str], limit: BodyLimit) -> Reply:
        origin, target = split_origin(url)
        if origin not in self._connections:
            raise FetchError(f"it leads to {url}, on another host")
        if self._bytes > MAX_CRAWL_BYTES:
            raise CrawlEndedError(f"one crawl downloads at most {MAX_CRAWL_BYTES / 1e9:g} GB")
        request = self._connections[origin], target, {**self._headers, **headers}, limit
        for attempt in range(1, _TRIES):
            try:
                return self._try(*request)
            except TooSlowError:
                raise
            except OutageError:
                backoff = max(self._delay, _LEAST_BACKOFF_SECONDS) * 2**attempt
                self._pause = max(self._pause, min(backoff, MAX_PAUSE_SECONDS))
        return self._try(*request)

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()

    def _try(
        self, connection: Connection, target: str, headers: Mapping[str, str], limit: BodyLimit
    ) -> Reply:
        self._wait()
        try:
            reply = connection.get(target, headers, limit)
        finally:
            self._last_reply, self._pause = time.monotonic(), 0
        self._bytes += len(reply.body)
        if reply.status >= 300:
            self._pause = retry_after(reply.headers)
        if self._delay < self._pause <= MAX_PAUSE_SECONDS:
            log.info("The site asks for a pause of %.0f s.", self._pause)
        if reply.status in _BUSY:
            raise OutageError(answered(reply.status))
        return reply

    def _wait(self) -> None:
        if self._pause > MAX_PAUSE_SECONDS:
            raise CrawlEndedError(_too_long("before the next request"))
        stop_if_cancelled()
        until = self._last_reply + max(self._delay, self._pause)
        while (left := until - time.monotonic()) > 0:
            time.sleep(min(left, 1))
            stop_if_cancelled()


def answered(status: int) -> str:
    return f"the server answered {status} {responses.get(status, '')}".rstrip()


def _too_long(when: str) -> str:
    return f"the site asks for over {MAX_PAUSE_SECONDS} s {when}, which is the limit"
