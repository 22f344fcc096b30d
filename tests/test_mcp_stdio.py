"""`searchlab mcp` as a process, and how it starts and ends."""

import json
import os
import subprocess
import sys
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters
from support import CLI, ROOT, indexed, saved

from searchlab.commands import mcp

# Its warm-up never ends, and prints as a library might: through Python, and past it.
NOISY = """
import os, threading
from searchlab import Index
from searchlab.commands.main import main

search, printed = Index.search, threading.Event()

def warm_up(*_):
    print("from Python")
    os.write(1, b"from C\\n")
    printed.set()
    threading.Event().wait()

Index.warm_up = warm_up
Index.search = lambda *given, **options: printed.wait() and search(*given, **options)
main()
"""


def test_the_printed_settings_work_from_any_folder_and_see_later_commits(command):
    index = indexed({"vpn.md": "# VPN\n\nError 809 means that UDP is blocked."})
    printed = command("mcp", "index", "--ranker", "bm25", "--show-config").stdout
    assert len(printed.splitlines()) == 3
    settings = json.loads(printed)["mcpServers"]["searchlab"]
    assert settings["args"] == ["mcp", str(index.path), "--ranker", "bm25"]
    server = StdioServerParameters(
        command=CLI[0], args=[*CLI[1:], *settings["args"]], cwd="d", env=dict(os.environ)
    )

    def content():
        files = index.path.iterdir()  # SQLite's readers share the files that end in -wal and -shm.
        return {file: file.read_bytes() for file in files if file.name[-4:] not in ("-wal", "-shm")}

    async def session():
        before = content()
        async with Client(server) as client:

            async def call(tool, **arguments):
                return json.loads((await client.call_tool(tool, arguments)).content[0].text)

            assert (await client.call_tool("search", {"k": "many"})).is_error
            assert (await call("info"))["indexes"][0]["default_ranker"] == "bm25"
            [passage] = (await call("search", query="udp"))["passages"]
            assert "Error 809" in (await call("get", id=passage["id"]))["text"]
            assert content() == before
            saved("UDP again.", "d/new.md")
            index.update()
            passages = (await call("search", query="udp"))["passages"]
            assert {passage["id"] for passage in passages} == {"d/vpn.md", "d/new.md"}

    anyio.run(session)


def test_stdout_has_only_the_protocol_and_nothing_waits_for_the_warm_up():
    indexed({"a.md": "The owl."})
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    arguments = [sys.executable, "-c", NOISY, "mcp", "index"]
    with subprocess.Popen(arguments, text=True, env=environment, **pipes) as server:

        def request(method, **params):
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            print(json.dumps(message), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        client = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        greeting = request("initialize", protocolVersion="2025-06-18", **client)["result"]
        assert greeting["serverInfo"]["name"] == "searchlab"
        print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=server.stdin)
        refusal = request("tools/call", name="search", arguments={"query": "owl \ud83d"})
        assert (refusal["id"], "error" in refusal) == (1, True)
        found = request("tools/call", name="search", arguments={"query": "owl"})["result"]
        assert "The owl." in found["content"][0]["text"]
        rest, errors = server.communicate(timeout=60)
    assert (server.returncode, rest) == (0, "")
    assert "from Python\nfrom C\n" in errors
    assert "Traceback" not in errors


def test_what_is_missing_is_reported_at_the_start(command, monkeypatch):
    indexed({"a.md": "The owl."})
    said = command("mcp", "index", "papers", status=1).stderr
    assert f"no index at {Path('indexes/papers').absolute()}" in said
    assert "full path" in said
    assert "`searchlab index` makes one" in command("mcp", Path("d").absolute(), status=1).stderr
    assert "no ranker 'best'" in command("mcp", "index", "--ranker", "best", status=2).stderr
    monkeypatch.setattr(mcp, "find_spec", lambda _: None)
    assert "pip install '.[mcp]'" in command("mcp", "index", status=1).stderr
