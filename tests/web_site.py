"""A web site on loopback, whose pages a test changes and whose requests it reads.

A test file gets the fixture by `pytest_plugins = ["web_site"]`. PYTEST_DONT_REWRITE
"""

import hashlib
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest
from support import in_a_thread, stored_documents

import searchlab
from searchlab.ingest.crawl import fetcher


class Reply(NamedTuple):
    body: object = b""  # bytes, text, or an iterator of bytes that may never end
    status: int = 200
    headers: dict = {}  # noqa: RUF012 (it is only read) None takes a usual one away


class Visit(NamedTuple):
    path: str
    status: int
    headers: object
    time: float


def html(text="", *links, head=""):
    anchors = "".join(f'<a href="{link}">link</a> ' for link in links)
    return f"<!DOCTYPE html><html><head>{head}</head><body><p>{text}</p>{anchors}</body></html>"


def redirect(target, status=301):
    return Reply(status=status, headers={"Location": target})


class WebSite(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.pages = {}  # a path's Reply or body, or a list of those to give in turn
        self.otherwise = lambda path: Reply(status=404)
        self.visits = []
        self.index = searchlab.Index("index")

    def crawl(self, path="/", **options):
        self.visits.clear()
        return self.index.update(self.origin + path, **{"delay": 0} | options)

    @property
    def indexed(self):
        return sorted(key.removeprefix(self.origin) for key, *_ in stored_documents(self.index))

    @property
    def asked(self):
        return [path for path, *_ in self.visits if not path.endswith(("robots.txt", "map.xml"))]

    @property
    def downloaded(self):
        return [visit.path for visit in self.visits if visit.status == 200]

    def handle_error(self, request, client_address):
        """A crawler hangs up on what it does not want."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site = self.server
        reply = site.pages[self.path] if self.path in site.pages else site.otherwise(self.path)
        if isinstance(reply, list):
            reply = reply.pop(0) if len(reply) > 1 else reply[0]
        body, status, own = reply if isinstance(reply, Reply) else Reply(reply)
        body = body.encode() if isinstance(body, str) else body
        headers = {"Content-Type": "text/html", "Connection": "close"}
        if isinstance(body, bytes):
            tag = hashlib.sha256(body + repr(own).encode()).hexdigest()
            headers |= {"Content-Length": len(body), "ETag": f'"{tag}"', "Connection": None}
        headers = {name: value for name, value in (headers | own).items() if value is not None}
        asked, validator = "If-None-Match", "ETag"
        if validator not in headers:
            asked, validator = "If-Modified-Since", "Last-Modified"
        if status == 200 and self.headers.get(asked, 0) == headers.get(validator):
            status, body = 304, b""
        site.visits.append(Visit(self.path, status, self.headers, time.monotonic()))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            for piece in [body] if isinstance(body, bytes) else body:
                self.wfile.write(piece)

    def log_message(self, *arguments):
        pass


def running(tls=None):
    return in_a_thread(WebSite(), tls)


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr(fetcher, "_LEAST_BACKOFF_SECONDS", 0)
    with running() as site:
        yield site
