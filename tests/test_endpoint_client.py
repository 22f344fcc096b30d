"""An endpoint's address, and requests to it."""

import logging
import signal
import ssl
import threading
import time
import traceback
from itertools import repeat

import pytest
import trustme
from stub_endpoint import Reply, stub_endpoint

from searchlab import UsageError
from searchlab.cancellation import CancelledWorkError, cancellable, stop_if_cancelled
from searchlab.endpoints import client
from searchlab.endpoints.address import Endpoint, is_endpoint, parse_endpoint
from searchlab.endpoints.client import Client, in_flight
from searchlab.endpoints.faults import EndpointError, TooLongError

pytest_plugins = ["stub_endpoint"]

KEY = "sk-Zq81/xw+Pk77hunter2"


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr(client, "_pause", (asked := []).append)
    return asked


def post(stub):
    return Client(parse_endpoint(stub.address)).post("embeddings", {"input": ["fox"]})


@pytest.mark.parametrize(
    ("typed", "spelt"),
    [
        ("http://localhost:11434/v1#hf.co/team/Model:Q8_0", None),
        ("https://api.example/a/v1#@cf/baai/bge", None),
        ("http://[::1]:80/#m", None),
        (" HTTP://Host:1/v1/#M\n", "http://host:1/v1#M"),
        ("http://host/v1/embeddings#m", "http://host/v1#m"),
        ("http://host/v1#m?passage=500&query=query: ", "http://host/v1#m?query=query:&passage=500"),
        ("http://host/v1#m?document=a:+", "http://host/v1#m?document=a:%20"),
    ],
)
def test_an_address_has_one_spelling(typed, spelt):
    assert is_endpoint(typed)
    assert str(parse_endpoint(typed)) == (spelt or typed)
    assert parse_endpoint(spelt or typed) == parse_endpoint(typed)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("http://host/v1", "model's name"),
        ("http://host/v1#", "model's name"),
        ("http://me:hunter2@host/v1#m", "SEARCHLAB_API_KEY"),
        ("http://me:1#hunter2@host/v1#m", "the form"),
        ("http://host/v1?key=hunter2#m", "SEARCHLAB_API_KEY"),
        ("http://host/v1#m?key=hunter2", "SEARCHLAB_API_KEY"),
        (f"http://host/v1#{KEY}", "SEARCHLAB_API_KEY"),
        ("http://host/v1#m?passage=5", "from 100"),
        ("localhost:11434/v1#m", "the form"),
        ("http://host:11434#m", "the form"),
        ("http://host:99999/v1#m", "the form"),
        ("http://a..b/v1#m", "the form"),
    ],
)
def test_a_bad_address_is_refused_and_not_repeated(typed, cause, monkeypatch):
    monkeypatch.setenv("SEARCHLAB_API_KEY", KEY)
    assert is_endpoint(typed)
    with pytest.raises(UsageError, match=cause) as caught:
        parse_endpoint(typed)
    assert "hunter2" not in str(caught.value)


def test_a_busy_server_is_asked_again_when_it_says(stub, pauses):
    dates = {
        "Date": "Mon, 01 Jan 2001 00:00:00 GMT",
        "Retry-After": "Mon, 01 Jan 2001 00:01:00 GMT",
    }
    stub.replies = [Reply(b"", 429, {"Retry-After": "7"}), Reply(b"", 503, dates), None]
    stub.replies.append(Reply(b"", 500, {"Retry-After": "soon"}))
    assert len(post(stub)["data"]) == 1
    assert pauses[:2] == [7, 60]
    assert 1 < pauses[2] < pauses[3] <= 4
    assert {request.path for request in stub.requests} == {"/v1/embeddings"}


@pytest.mark.parametrize(
    ("reply", "cause", "requests"),
    [
        (Reply({"error": {"message": "Loading."}}, 503), r"503 .* \(Loading\); try again", 7),
        (Reply(b"", 429, {"Retry-After": "86400"}), "a pause of 86,400 s", 1),
        (Reply({"error": "no such\x1b model"}, 404), r"\(no such model\); check its path", 1),
        (Reply(b"", 501), "501", 1),
        (Reply(b"", 401), "needs a key .* set SEARCHLAB_API_KEY", 1),
        (Reply(b"", 307, {"Location": "/v2/embeddings"}), "redirects", 1),
        (Reply(b"<html>"), "valid JSON", 1),
        (Reply([1]), "valid JSON", 1),
        (Reply(repeat(b" " * 1_000_000)), "over 32 MB", 1),
    ],
)
def test_a_failure_is_one_sentence(stub, pauses, reply, cause, requests):
    stub.answer = lambda _: reply
    with pytest.raises(EndpointError, match=cause):
        post(stub)
    assert len(stub.requests) == requests


@pytest.mark.parametrize(
    ("status", "message"),
    [(413, ""), (500, "input is too large to process"), (400, "maximum context length is 512")],
)
def test_too_much_text_is_not_sent_again(stub, status, message):
    stub.replies = [Reply({"error": {"message": message}}, status)]
    with pytest.raises(TooLongError):
        post(stub)


@pytest.mark.parametrize("status", [400, 401, 403, 503])
@pytest.mark.parametrize("echo", [KEY, KEY[:11] + "***", KEY.replace("/", "%2F")])
def test_an_echoed_key_is_not_shown(stub, pauses, monkeypatch, caplog, status, echo):
    monkeypatch.setenv("SEARCHLAB_API_KEY", KEY + "\n")
    caplog.set_level(logging.DEBUG)
    stub.answer = lambda _: Reply({"error": {"message": f"Bad key: {echo}."}}, status)
    with pytest.raises(EndpointError) as caught:
        post(stub)
    assert stub.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert "Zq81" not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_a_key_that_no_header_can_hold_is_not_shown(stub, monkeypatch):
    monkeypatch.setenv("SEARCHLAB_API_KEY", "hunter2\nx")
    with pytest.raises(UsageError, match=r"^SEARCHLAB_API_KEY holds a character"):
        post(stub)


def test_no_key_goes_to_another_machine_over_plain_http(stub, monkeypatch):
    hosts = "localhost", "127.0.0.2", "[::1]", "localhost.example", "10.0.0.1"
    assert [Endpoint(f"http://{host}", "m").is_loopback for host in hosts] == [1, 1, 1, 0, 0]
    monkeypatch.setenv("SEARCHLAB_API_KEY", KEY)
    monkeypatch.setattr(Endpoint, "is_loopback", False)
    post(stub)
    stub.replies = [Reply(b"", 401)]
    with pytest.raises(EndpointError, match="never sent to another machine over plain http"):
        post(stub)
    assert not any("Authorization" in request.headers for request in stub.requests)


def test_a_proxy_of_the_environment_gets_no_plain_text(stub, monkeypatch):
    with stub_endpoint() as proxy:
        for name in "no_proxy", "NO_PROXY":
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.base.removesuffix("/v1"))
        post(stub)
    assert (len(stub.requests), proxy.requests) == (1, [])


def test_certificates_are_checked(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with stub_endpoint(context) as stub:
        with pytest.raises(EndpointError, match="certificate that is not trusted"):
            post(stub)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert post(stub)["data"]


def test_a_dead_endpoint_is_awaited_only_if_it_has_answered(pauses):
    with stub_endpoint() as stub:
        (known := Client(parse_endpoint(stub.address))).post("embeddings", {"input": []})
    with pytest.raises(EndpointError, match=r"cannot be reached \(Connection refused\)"):
        post(stub)
    assert not pauses
    with pytest.raises(EndpointError, match="no longer"):
        known.post("embeddings", {"input": []})
    assert len(pauses) == client.TRIES - 1


def dripping(first=lambda: None):
    first()
    while True:
        yield b" "
        time.sleep(0.01)


def test_a_reply_that_drips_runs_out_of_time(stub, monkeypatch):
    monkeypatch.setattr(client, "REPLY_SECONDS", 0.2)
    stub.replies = [Reply(dripping())]
    with pytest.raises(EndpointError, match="no reply in"):
        post(stub)


@pytest.mark.usefixtures("_hearing_ctrl_c")
def test_waiting_can_be_stopped(stub):
    main = threading.main_thread().ident
    stub.replies = [Reply(dripping(lambda: signal.pthread_kill(main, signal.SIGINT)))]
    with pytest.raises(KeyboardInterrupt):
        post(stub)
    with cancellable() as cancelled:
        stub.answer = lambda _: cancelled.set() or Reply(b"", 429, {"Retry-After": "100"})
        with pytest.raises(CancelledWorkError):
            post(stub)


def test_a_few_requests_are_in_flight_and_a_failure_cancels_the_rest():
    together = threading.Barrier(4, timeout=30)
    done = in_flight(lambda number: (together.wait(), -number)[1], range(8))
    assert dict(done) == {number: -number for number in range(8)}
    stopped = threading.Semaphore(0)

    def request(number):
        together.wait()
        try:
            while 1 / number:
                time.sleep(0.005)
                stop_if_cancelled()
        finally:
            stopped.release()

    with pytest.raises(ZeroDivisionError):
        list(in_flight(request, range(100)))
    assert all(stopped.acquire(timeout=30) for _ in range(4))
