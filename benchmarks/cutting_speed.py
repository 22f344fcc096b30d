"""How fast a batch job can feed a cluster: the shard job, with workers that take no time.

It cuts and hashes the documents of FOLDER/corpus.jsonl for `minilm`. Reading the sources, the
network and writing the shards are left out, so this is an upper limit.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from timing import race, rate, read_jsonl

from searchlab import full_name
from searchlab.checkpoints.hub import fetch_model
from searchlab.encoders.backends import open_model
from searchlab.encoders.encoder import EncoderInput
from searchlab.encoders.passage_stream import PassageStream
from searchlab.encoders.shard_job import ShardJob
from searchlab.ingest.parts import TextPart


class InstantTask:
    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = vectors

    def is_done(self) -> bool:
        return True

    def result(self) -> tuple:
        return dict(enumerate(self._vectors)), 0

    def cancel(self) -> dict:
        return {}


class InstantWorkers:
    count, dimensions, precision = 1, 384, "fp32"

    def __init__(self) -> None:
        self.computed_in = {self.precision}

    def submit(self, inputs: Sequence[EncoderInput]) -> InstantTask:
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
        (place, TextPart(record.get("title", ""), record["text"]))
        for place, record in enumerate(documents)
    ]
    name = full_name("minilm")
    splitter = open_model(name, fetch_model(name)).splitter()

    def tokens_cut() -> int:
        job = ShardJob(PassageStream(splitter, ""), InstantWorkers(), lambda _: {}, ignore, ignore)
        return job.run(texts).tokens

    tokens = tokens_cut()
    print(rate(tokens, race({"job": tokens_cut}, arguments.rounds)["job"]), "tokens a second.")


if __name__ == "__main__":
    main()
