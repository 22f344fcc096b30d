"""How fast a batch job can feed a cluster: the shard job, with workers that take no time.

It cuts and hashes the documents of FOLDER/corpus.jsonl for `minilm`. Reading the sources, the
network and writing the shards are left out, so this is an upper limit.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from timing import race, rate, read_jsonl

from searchlab.checkpoints.hub import fetch_model
from searchlab.checkpoints.names import full_name
from searchlab.encoders.backends import open_model, splitter_for
from searchlab.encoders.passage_stream import Cutting
from searchlab.encoders.shard_job import ShardJob


class InstantTask:
    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = vectors

    def is_done(self) -> bool:
        return True

    def result(self) -> tuple:
        return self._vectors, 0


class InstantWorkers:
    count, dimensions, precision = 1, 384, "fp32"

    def submit(self, inputs: Sequence[np.ndarray]) -> InstantTask:
        return InstantTask(np.zeros((len(inputs), self.dimensions), np.float32))


def ignore(_: object) -> None:
    """Neither commits nor progress are wanted."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    documents = read_jsonl(arguments.folder / "corpus.jsonl")
    texts = [
        (place, record.get("title", ""), record["text"]) for place, record in enumerate(documents)
    ]
    name = full_name("minilm")
    splitter = splitter_for(open_model(name, fetch_model(name)))

    def tokens_cut() -> int:
        job = ShardJob(splitter, InstantWorkers(), "", Cutting(False), lambda _: {}, ignore, ignore)
        return job.run(texts).tokens

    tokens = tokens_cut()
    print(rate(tokens, race({"job": tokens_cut}, arguments.rounds)["job"]), "tokens a second.")


if __name__ == "__main__":
    main()
