"""An endpoint on loopback for the faults that a real server cannot be made to show.

A test file gets the fixture by `pytest_plugins = ["stub_endpoint"]`. PYTEST_DONT_REWRITE
"""

import hashlib
import json
import re
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import numpy as np
import pytest
from support import in_a_thread


class Reply(NamedTuple):
    body: object = b""  # bytes, an iterator of bytes, or anything that JSON can hold
    status: int = 200
    headers: dict = {}  # noqa: RUF012 (it is only read)


class Request(NamedTuple):
    path: str
    headers: object
    json: dict


class StubEndpoint(ThreadingHTTPServer):
    def __init__(self, scheme):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.base = f"{scheme}://127.0.0.1:{self.server_port}/v1"
        self.address = f"{self.base}#team/model:v1"
        self.replies = []  # to give first, in turn. None hangs up.
        self.answer = self.embeddings  # then, a function from a request's JSON to a reply
        self.models = Reply(status=404)  # the reply to any GET
        self.requests = []
        self.seed, self.noise = 0, 0

    @property
    def texts(self):
        return [text for request in self.requests for text in request.json["input"]]

    def embeddings(self, request):
        vectors = map(self.vector, request["input"])
        return {"data": [{"index": at, "embedding": [*one]} for at, one in enumerate(vectors)]}

    def vector(self, text):
        """The sum of a random vector for each word, so it is not of unit length."""
        total = np.full(64, 0.01)
        for word in re.findall(r"\w+", text.lower()):
            total += np.frombuffer(hashlib.sha512(f"{self.seed}{word}".encode()).digest(), np.int8)
        return total * np.random.default_rng(len(self.requests)).normal(1, self.noise, 64)

    def handle_error(self, request, client_address):
        """A client hangs up on what it does not want."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        stub, request = (
            self.server,
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
        )
        stub.requests.append(Request(self.path, self.headers, request))
        if (reply := stub.replies.pop(0) if stub.replies else stub.answer(request)) is not None:
            self._send(reply)

    def do_GET(self):
        self._send(self.server.models)

    def _send(self, reply):
        body, status, headers = reply if isinstance(reply, Reply) else Reply(reply)
        body = json.dumps(body).encode() if isinstance(body, dict | list) else body
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            for piece in [body] if isinstance(body, bytes) else body:
                self.wfile.write(piece)

    def log_message(self, *arguments):
        pass


def stub_endpoint(tls=None):
    return in_a_thread(StubEndpoint("https" if tls else "http"), tls)


@pytest.fixture
def stub():
    with stub_endpoint() as running:
        yield running
