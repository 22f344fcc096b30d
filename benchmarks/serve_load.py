"""Eight clients search a server as fast as it answers, while another process updates the index.

FOLDER is in BEIR's layout. The clients and the writer share the server's cores. Needs Linux.
With --against, the servers of two checkouts take turns, so that both meet the same machine.
"""

import argparse
import json
import os
import random
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import numpy as np

import searchlab
from searchlab.ingest.queries import read_queries

HERE = Path(__file__).resolve().parents[1]
SAMPLES = 6
TOKEN = secrets.token_urlsafe()
COLUMNS = "Checkout", "Updates", "Clients", "Searches/s", "Errors", "Median ms", "p95", "p99"
COLUMNS += "Longest", "Server's CPU ms", "MB"

# A request, and how many hits the library finds for it. A quoted phrase may rightly find none.
Search = tuple[str, int]


class Server(NamedTuple):
    checkout: Path
    index: Path
    address: str
    process: int

    def megabytes(self) -> int:
        pages = int(Path(f"/proc/{self.process}/statm").read_text().split()[1])
        return round(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def serving(checkout: Path, corpus: Path, built: Path | None) -> Iterator[Server]:
    """Each checkout has an index of its own, since their formats may differ."""
    command = [sys.executable, checkout / "cli.py"]
    with tempfile.TemporaryDirectory() as work:
        index = Path(work, "index")
        if built:
            shutil.copytree(built, index)
        for job in ["index", index, corpus], ["embed", index, "--model", "minilm"]:
            subprocess.run([*command, *job], check=True, stdout=subprocess.DEVNULL)
        command += ["serve", index, "--port", "0", "--format", "json"]
        settings = os.environ | {"SEARCHLAB_TOKEN": TOKEN}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=settings) as server:
            try:
                address = urlsplit(json.loads(server.stdout.readline())["url"]).netloc
                yield Server(checkout, index, address, server.pid)
            finally:
                server.terminate()


def keep_searching(address: str, paths: list[Search], seed: int, end: float) -> list[float]:
    """Each search's seconds, or NaN for one that failed."""
    connection, choose, times = HTTPConnection(address), random.Random(seed), []
    while (start := time.perf_counter()) < end:
        path, hits = choose.choice(paths)
        connection.request("GET", path, headers={"Authorization": f"Bearer {TOKEN}"})
        reply = connection.getresponse()
        found = json.loads(reply.read())
        is_good = reply.status == 200 and len(found) >= hits and all(hit["id"] for hit in found)
        times.append(time.perf_counter() - start if is_good else np.nan)
        if not is_good:
            print(reply.status, found, file=sys.stderr)
    return times


def load(server: Server, paths: list[Search], clients: int, seconds: float) -> tuple[float, list]:
    """The searches a second, and the table's cells from `Clients` on."""
    end, memory, spent = time.perf_counter() + seconds, [], server.cpu_seconds()
    with ThreadPoolExecutor(clients) as pool:
        jobs = [
            pool.submit(keep_searching, server.address, paths, seed, end) for seed in range(clients)
        ]
        for _ in range(SAMPLES):
            time.sleep(seconds / SAMPLES)
            memory.append(server.megabytes())
        times = np.concatenate([job.result() for job in jobs])
    rate, cost = len(times) / seconds, (server.cpu_seconds() - spent) / len(times)
    latencies = np.nanpercentile(times, [50, 95, 99, 100])
    cells = [clients, f"{rate:.0f}", np.isnan(times).sum()]
    cells += [f"{duration * 1000:.1f}" for duration in (*latencies, cost)]
    return rate, [*cells, ", ".join(map(str, memory))]


def load_during_updates(
    server: Server, paths: list[Search], texts: list[str], turn: int, seconds: float
) -> float:
    command = [sys.executable, HERE / "benchmarks/keep_updating.py", server.index, str(turn)]
    settings = os.environ | {"PYTHONPATH": str(server.checkout)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=settings, text=True, **pipes) as writer:
        print(json.dumps(texts), file=writer.stdin, flush=True)
        writer.stdout.readline()  # It has then loaded its model.
        rate, cells = load(server, paths, 8, seconds)
        updates = writer.communicate()[0].count("\n")
    assert writer.returncode == 0
    print_row(server.checkout.name, updates, *cells)
    return rate


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--against", metavar="CHECKOUT", type=Path, help="another searchlab")
    parser.add_argument(
        "--index",
        type=Path,
        action="append",
        default=[],
        help="copy this index of FOLDER, and do not build one; a second is the other checkout's",
    )
    parser.add_argument("--seconds", type=float, default=60, help="of updates, for each server")
    parser.add_argument("--turns", type=int, default=3, help="into which those are divided")
    arguments = parser.parse_args()
    queries = list(read_queries(arguments.folder / "queries.jsonl", None, ()).values())
    checkouts = [HERE, *([arguments.against.resolve()] if arguments.against else [])]
    with ExitStack() as stack:
        servers = [
            stack.enter_context(serving(checkout, arguments.folder / "corpus.jsonl", built))
            for checkout, built in zip_longest(checkouts, arguments.index[: len(checkouts)])
        ]
        index = searchlab.Index(servers[0].index)
        paths = [
            (
                "/api/search?" + urlencode({"q": query, "ranker": "rerank"}),
                len(index.search(query, ranker="rerank")),
            )
            for query in queries
        ]
        measure(servers, paths, queries, arguments.seconds, arguments.turns)


def measure(
    servers: list[Server], paths: list[Search], texts: list[str], seconds: float, turns: int
) -> None:
    print_row(*COLUMNS)
    print("|---" * len(COLUMNS) + "|")
    for clients in 1, 8:
        for server in servers:
            print_row(server.checkout.name, 0, *load(server, paths, clients, seconds / 4)[1])
    rates = [
        [load_during_updates(server, paths, texts, turn, seconds / turns) for server in servers]
        for turn in range(turns)
    ]
    if len(servers) > 1:
        ratios = [ours / theirs for ours, theirs in rates]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"\nDuring updates: {np.median(ratios):.2f} times the other's rate ({spread}).")


if __name__ == "__main__":
    main()
