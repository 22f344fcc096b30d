"""The work of a request stops when its client has gone."""

import json
import socket
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from http.client import HTTPConnection
from time import sleep

import pytest
import uvicorn
from support import client_of

from searchlab import DEFAULT_ANSWERER
from searchlab.cancellation import CancelledWorkError, cancellable, stop_if_cancelled
from searchlab.encoders.token_batches import BatchRunner
from searchlab.server.engine import Engine

PATIENCE = 60  # seconds, which only a failing test uses up


@contextmanager
def connected(index, **offer):
    """A real connection to a server in this process, where a test can see its work."""
    app = client_of(index, **offer).app
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        connection = HTTPConnection(*listener.getsockname(), timeout=PATIENCE)
        pool.submit(server.run, [listener])
        try:
            yield connection
        finally:
            server.should_exit = True


def post(connection, route, body):
    connection.request("POST", route, json.dumps(body), {"content-type": "application/json"})


def wait_for_cancellation(context):
    for _ in range(100 * PATIENCE):
        try:
            context.copy().run(stop_if_cancelled)
        except CancelledWorkError:
            return
        sleep(0.01)


def outcome_of(call, ended):
    try:
        result = call()
    except Exception as error:
        ended.set_result(type(error))
        raise
    ended.set_result("finished")
    return result


@pytest.mark.parametrize("route", ["search", "embed", "ask"])
def test_a_model_stops_between_its_batches(sample, tiny_cross, hub, monkeypatch, caplog, route):
    ranker = f"tfidf > cross:{tiny_cross}"
    offer, body = {
        "search": ({"rankers": [ranker]}, {"q": "day", "ranker": ranker}),
        "embed": ({}, {"texts": ["a lost laptop " * 20] * 100}),
        "ask": ({"answerers": [DEFAULT_ANSWERER]}, {"q": "Which day?", "k": 20}),
    }[route]
    if route == "ask":
        hub(DEFAULT_ANSWERER, for_task=True)
    started, ended, batches = Future(), Future(), BatchRunner.batches

    def run_and_report(runner, run_batch, *arguments):
        request = copy_context()

        def outlast_the_client(batch):
            if not started.done():
                started.set_result(True)
            wait_for_cancellation(request)
            return run_batch(batch)

        yield from outcome_of(lambda: [*batches(runner, outlast_the_client, *arguments)], ended)

    monkeypatch.setattr(BatchRunner, "batches", run_and_report)
    with connected(sample, **offer) as connection:
        post(connection, f"/api/{route}", body)
        assert started.result(5 * PATIENCE)
        connection.close()
        assert ended.result(5 * PATIENCE) is CancelledWorkError
        post(connection, "/api/search", {"q": "day", "ranker": "tfidf"})
        assert connection.getresponse().status == 200
    assert not [record for record in caplog.records if record.name.startswith("uvicorn")]


@pytest.mark.parametrize("route", ["search?q=day", "judging/next"])
def test_a_search_that_was_waiting_never_starts(sample, monkeypatch, route):
    waiting, ended, read, searched = Future(), Future(), Engine.read, []

    def read_late(engine, job, **options):
        waiting.set_result(True)
        wait_for_cancellation(copy_context())
        return outcome_of(lambda: read(engine, job, **options), ended)

    monkeypatch.setattr(Engine, "read", read_late)
    monkeypatch.setattr("searchlab.Index.search", lambda *given, **_: searched.append(given) or [])
    with connected(sample) as connection:
        connection.request("GET", f"/api/{route}")
        assert waiting.result(PATIENCE)
        connection.close()
        assert (ended.result(2 * PATIENCE), searched) == (CancelledWorkError, [])


def test_cancelling_reaches_nested_work_and_ends_with_its_context():
    with cancellable() as outer, cancellable():
        stop_if_cancelled()
        outer.set()
        with pytest.raises(CancelledWorkError):
            stop_if_cancelled()
    stop_if_cancelled()
