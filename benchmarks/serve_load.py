"""Eight clients search a server as fast as it answers, while another process updates the index.

FOLDER is in BEIR's layout. The clients and the writer share the server's cores. Needs Linux.
"""

import argparse
import json
import multiprocessing
import os
import random
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np

import searchlab
from searchlab.ingest.queries import read_queries

SEARCHLAB = [sys.executable, str(Path(__file__).parents[1] / "cli.py")]
CHANGED, PAUSE = 5, 2.0  # documents in each update, and the seconds after it
SAMPLES = 6
TOKEN = secrets.token_urlsafe()

# A request, and how many hits the library finds for it. A quoted phrase may rightly find none.
Search = tuple[str, int]


def keep_updating(folder: Path, texts: list[str], updates, stop) -> None:
    """Each update replaces the last one's documents with new text, and embeds them."""
    index, choose = searchlab.Index(folder), random.Random(0)
    while not stop.is_set():
        index.update(
            {"id": f"load-{number}", "text": " ".join(choose.sample(texts, 10))}
            for number in range(CHANGED)
        )
        index.embed(threads=1)
        updates.value += 1
        stop.wait(PAUSE)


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


def megabytes(process: int) -> int:
    pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
    return round(pages * 4096 / 1e6)


def load(address: str, server: int, paths: list[Search], clients: int, seconds: float) -> str:
    end, memory = time.perf_counter() + seconds, []
    with ThreadPoolExecutor(clients) as pool:
        jobs = [
            pool.submit(keep_searching, address, paths, client, end) for client in range(clients)
        ]
        for _ in range(SAMPLES):
            time.sleep(seconds / SAMPLES)
            memory.append(megabytes(server))
        times = np.concatenate([job.result() for job in jobs])
    latencies = np.nanpercentile(times, [50, 95, 99, 100]) * 1000
    cells = [clients, f"{len(times) / seconds:.0f}", np.isnan(times).sum()]
    cells += [*(f"{latency:.1f}" for latency in latencies), ", ".join(map(str, memory))]
    return " | ".join(map(str, cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--index", type=Path, help="copy this index of it, and do not build one")
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    queries = list(read_queries(arguments.folder / "queries.jsonl", None, ()).values())
    with tempfile.TemporaryDirectory() as work:
        index = searchlab.Index(Path(work, "index"))
        if arguments.index:
            shutil.copytree(arguments.index, index.path)
        index.update(arguments.folder / "corpus.jsonl")
        index.embed("minilm")
        paths = [
            (
                "/api/search?" + urlencode({"q": query, "ranker": "rerank"}),
                len(index.search(query, ranker="rerank")),
            )
            for query in queries
        ]
        command = [*SEARCHLAB, "serve", str(index.path), "--port", "0", "--format", "json"]
        settings = os.environ | {"SEARCHLAB_TOKEN": TOKEN}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=settings) as server:
            try:
                address = urlsplit(json.loads(server.stdout.readline())["url"]).netloc
                measure(index.path, queries, (address, server.pid, paths), arguments.seconds)
            finally:
                server.terminate()


def measure(folder: Path, texts: list[str], target: tuple, seconds: float) -> None:
    print("| Updates | Clients | Searches/s | Errors | Median ms | p95 | p99 | Longest | MB |")
    print("|---" * 9 + "|")
    for clients in 1, 8:
        print(f"| 0 | {load(*target, clients, seconds / 4)} |", flush=True)
    spawning = multiprocessing.get_context("spawn")
    updates, stop = spawning.Value("i", 0), spawning.Event()
    writer = spawning.Process(target=keep_updating, args=(folder, texts, updates, stop))
    writer.start()
    while writer.is_alive() and not updates.value:  # It has then loaded its model.
        time.sleep(0.1)
    row = load(*target, 8, seconds)
    count = updates.value - 1
    stop.set()
    writer.join()
    assert writer.exitcode == 0
    print(f"| {count} | {row} |")


if __name__ == "__main__":
    main()
