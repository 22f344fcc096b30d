"""A proxy on loopback in front of the test cluster. It adds TLS, a password, and faults."""

import json
import os
import ssl
from base64 import b64encode
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        proxy = self.server
        proxy.closing.wait(proxy.reading_delay)
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        proxy.requests.append(self)
        proxy.clients.add(self.client_address)
        if proxy.authorization not in (None, self.headers.get("authorization")):
            self.reply(401, b"Unauthorized")
        elif proxy.faults:
            proxy.faults.pop(0)(self)
        else:
            self.reply(*self.forward())

    do_GET = do_POST = do_PUT = do_DELETE = do_HEAD = handle_request  # noqa: N815

    def forward(self, body=None):
        with closing(HTTPConnection(self.server.node)) as node:
            kind = {"content-type": self.headers["content-type"]}
            node.request(self.command, self.path, body or self.body or None, kind)
            reply = node.getresponse()
            return reply.status, reply.read()

    def reply(self, status, body, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Proxy(ThreadingHTTPServer):
    """Each request takes the first of `faults`, which is a function of the request."""

    reading_delay = 0

    def __init__(self, nodes, certificate, credentials):
        super().__init__(("127.0.0.1", 0), Handler)
        self.node, self.is_secure = nodes.split(",")[0], bool(certificate)
        self.authorization = credentials and f"Basic {b64encode(os.fsencode(credentials)).decode()}"
        self.faults, self.requests, self.clients, self.closing = [], [], set(), Event()
        if certificate:
            certificate.configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __str__(self):
        return f"127.0.0.1:{self.server_port}"

    def before(self, address):
        """The address of the same index, through this proxy."""
        return f"opensearch+http{'s' * self.is_secure}://{self}/{str(address).rpartition('/')[2]}"

    def handle_error(self, *_):
        """Clients hang up on purpose."""


@contextmanager
def proxy_to(nodes, certificate=None, credentials=None):
    with Proxy(nodes, certificate, credentials) as proxy:
        Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.closing.set()
            proxy.shutdown()


def replying(status, body=b"", **headers):
    return lambda request: request.reply(status, body, **headers)


def altering(change):
    """The cluster's own reply, after `change` has edited it."""

    def fault(request):
        status, body = request.forward()
        change(reply := json.loads(body))
        request.reply(status, reply)

    return fault


def losing_the_reply(request):
    request.forward()
    request.close_connection = True


def cutting_the_reply(request):
    status, body = request.forward()
    request.reply(status, body[:9], **{"content-length": len(body)})
    request.close_connection = True


def hanging(request):
    request.server.closing.wait()
