"""Indexing and BM25 on a cluster beside plain opensearch-py, as Markdown tables.

FOLDER holds corpus.jsonl; every other .jsonl file in it is a set of queries. searchlab is timed
whole, from the file or the query's text. The plain client is given the same documents and searches,
ready made. It has the same mapping, batches and number of threads, and checks no shard's failure.
"""

import argparse
import gc
import runpy
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import count, islice
from math import ceil
from pathlib import Path
from secrets import token_hex
from statistics import median
from unittest.mock import patch

from opensearchpy import OpenSearch, helpers
from timing import print_header, print_row, race, rate, read_jsonl, speedup

import searchlab
from searchlab.cluster.client import bulk
from searchlab.cluster.client.address import parse_address
from searchlab.cluster.client.connection import Connection
from searchlab.cluster.schema import Settings
from searchlab.cluster.writing.creation import Layout, index_body

LAUNCHER = Path(__file__).parents[1] / "tools" / "local_cluster.py"
PLAIN = "opensearch-py"
PLAIN_SEARCHES = "The same requests", "The search alone"
TURN = 25  # queries


class Bench:
    def __init__(self, nodes: str, rounds: int) -> None:
        self.nodes, self.rounds = nodes, rounds
        self.client = OpenSearch(nodes.split(","), timeout=600)
        self.prefix, self._numbers = f"bench-{token_hex(4)}", count()

    def new_index(self, *sources: Path) -> str:
        """Its address."""
        address = f"opensearch+http://{self.nodes}/{self.prefix}-{next(self._numbers)}-ours"
        searchlab.Index(address).update(*sources)
        return address

    def drop(self, pattern: str = "*") -> None:
        self.client.indices.delete(index=f"{self.prefix}-{pattern}")

    def indexing(self, address: str, corpus: Path) -> None:
        """The plain client's documents come from the index at `address`, which is then dropped."""
        hits = Connection(parse_address(address)).scan({"size": 5000})
        documents = [{"_id": hit["_id"], "_source": hit["_source"]} for hit in hits]
        gc.freeze()  # Or the collector would walk them all in the rivals' time.
        gc.freeze()  # Or every collection would walk through these.
        rivals = {
            "searchlab": partial(self.new_index, corpus),
            PLAIN: partial(self._index_plainly, documents),
        }
        seconds: dict[str, list[float]] = {name: [] for name in rivals}
        for number in range(self.rounds):
            for name in list(rivals)[:: -1 if number % 2 else 1]:
                self.drop()  # No earlier index's merges may slow this one.
                seconds[name] += race({name: rivals[name]}, 1)[name]
        self.drop()
        print_header("Documents", *(f"{name}, a second" for name in rivals), "Our speed")
        rates = (rate(len(documents), times) for times in seconds.values())
        print_row(f"{len(documents):,}", *rates, speedup(*seconds.values()))

    def _index_plainly(self, documents: list[dict]) -> None:
        name = f"{self.prefix}-{next(self._numbers)}-plain"
        self.client.indices.create(index=name, body=index_body(Settings(), Layout()))
        self.client.cluster.health(index=name, wait_for_no_initializing_shards="true")
        for _ in helpers.parallel_bulk(
            self.client,
            documents,
            thread_count=bulk._IN_FLIGHT,
            chunk_size=bulk._BATCH_ACTIONS,
            max_chunk_bytes=bulk.BATCH_BYTES,
            index=name,
        ):
            pass
        self.client.indices.refresh(index=name)

    def searching(self, address: str, name: str, queries: list[str]) -> None:
        calls = {
            "ids": lambda index, query: index.search_many([query], 10, "bm25", 1),
            "snippets": lambda index, query: index.search(query, 10, "bm25"),
        }
        for kind, call in calls.items():
            index = searchlab.Index(address)
            # The first time, a search for snippets also counts the terms that are new to the Index.
            plain = {rival: list(_requests_sent(index, call, queries)) for rival in PLAIN_SEARCHES}
            rounds = [self._round(address, call, queries, plain) for _ in range(1 + self.rounds)]
            ours, *others = map(list, zip(*rounds[1:], strict=True))  # The first warms the JIT.
            cells = [f"{1000 * median(ours) / len(queries):.2f}"]
            for theirs in others:
                cells += f"{1000 * median(theirs) / len(queries):.2f}", speedup(theirs, ours)
            print_row(name, kind, *cells)

    def _round(self, address: str, call: Callable, queries: list[str], plain: dict) -> list[float]:
        """The rivals take turns every few queries. Each round has a new Index."""

        def take_turn(ask: Callable, rest: Iterator) -> None:
            for one in islice(rest, TURN):
                ask(one)

        ours = partial(take_turn, partial(call, searchlab.Index(address)), iter(queries))
        others = {name: partial(take_turn, self._send, iter(sent)) for name, sent in plain.items()}
        seconds = race({"searchlab": ours, **others}, ceil(len(queries) / TURN))
        return list(map(sum, seconds.values()))

    def _send(self, requests: list[tuple[str, dict | bytes]]) -> None:
        for url, body in requests:
            self.client.transport.perform_request("POST", url, body=body)

    def sizes(self, address: str, corpus: Path, work: Path, documents: int, model: str) -> None:
        """A slice is measured with and without vectors, which come with a copy of a local index."""
        print_header("Index", "Documents", "Source, bytes each", "One copy, bytes each", "Notes")
        self._print_size("words", address, corpus, "")
        part = _sliced(corpus, work / "part.jsonl", documents)
        self._print_size("words", self.new_index(part), part, "")
        (local := searchlab.Index(work / "local")).update(part)
        local.embed(model)
        copies = []
        [seconds] = race({"copy": lambda: copies.append(self.new_index(local.path))}, 1).values()
        facts = local.info()
        notes = f"{facts.vectors[0].passages / facts.documents:.2f} passages each"
        notes += f"; {rate(facts.documents, seconds)} documents copied a second"
        self._print_size(f"words and {model}", copies[0], part, notes)

    def _print_size(self, name: str, address: str, corpus: Path, notes: str) -> None:
        index = parse_address(address).index
        self.client.indices.forcemerge(index=index, max_num_segments=1)
        self.client.indices.refresh(index=index)
        facts = searchlab.Index(address).info()
        sizes = (f"{size / facts.documents:,.0f}" for size in (corpus.stat().st_size, facts.bytes))
        print_row(name, f"{facts.documents:,}", *sizes, notes)


def _requests_sent(index: searchlab.Index, call: Callable, queries: list[str]) -> Iterator[list]:
    """For each query, those that rank it. The others keep the Index's settings fresh."""
    with patch.object(Connection, "_send", autospec=True, side_effect=Connection._send) as send:
        for query in queries:
            send.reset_mock()
            call(index, query)
            yield [
                sent.args[2:4] for sent in send.call_args_list if "_score" in str(sent.args[3:4])
            ]


def _sliced(corpus: Path, path: Path, documents: int) -> Path:
    """Lines from all over the corpus."""
    lines = corpus.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(islice(lines[:: max(len(lines) // documents, 1)], documents)))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--nodes", metavar="HOST:PORT,...", help="Default: two that it starts.")
    parser.add_argument("--documents", type=int, help="Index only so many.")
    parser.add_argument("--queries", type=int, default=500, help="Of each set.")
    parser.add_argument("--embedded", type=int, default=10_000, help="Documents; 0 for no sizes.")
    parser.add_argument("--model", default="minilm")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(patch.dict("os.environ", XDG_DATA_HOME=str(work)))
        start = runpy.run_path(str(LAUNCHER))["running_cluster"]
        bench = Bench(arguments.nodes or str(stack.enter_context(start())), arguments.rounds)
        stack.callback(bench.drop)
        corpus = arguments.folder / "corpus.jsonl"
        if arguments.documents:
            corpus = _sliced(corpus, work / "corpus.jsonl", arguments.documents)
        address = bench.new_index(corpus)
        # Merges would go on during the searches.
        bench.client.indices.forcemerge(index=parse_address(address).index, max_num_segments=1)
        bench.client.indices.refresh(index=parse_address(address).index)
        columns = (cell for name in PLAIN_SEARCHES for cell in (f"{name}, ms", "Our latency"))
        print_header("Queries", "Returned", "searchlab, ms", *columns)
        for path in sorted(arguments.folder.glob("*.jsonl")):
            if path.name != "corpus.jsonl":
                queries = [query["text"] for query in read_jsonl(path)[: arguments.queries]]
                bench.searching(address, path.stem, queries)
        if arguments.embedded:
            bench.sizes(address, corpus, work, arguments.embedded, arguments.model)
        bench.indexing(address, corpus)


if __name__ == "__main__":
    main()
