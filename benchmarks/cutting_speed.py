"""How fast a batch job can feed a cluster: the shard job, with workers that take no time.

It cuts and hashes the documents of FOLDER/corpus.jsonl for `minilm`. Reading the sources, the
network and writing the shards are left out, so this is an upper limit.
"""

import argparse
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

import numpy as np
from timing import race, rate, read_jsonl

from searchlab import full_name
from searchlab.checkpoints.hub import fetch_model
from searchlab.encoders.backends import open_model
from searchlab.encoders.encoder import EncoderInput
from searchlab.encoders.passage_stream import PassageStream
from searchlab.encoders.shard_job import Modality, ShardJob, Submission, Workers
from searchlab.ingest.parts import TextPart


def submit_instantly(inputs: Sequence[EncoderInput]) -> Submission:
    vectors = np.zeros((len(inputs), 384), np.float32)
    submission = Submission(Future(), dict(enumerate(vectors)), lambda: None)
    submission.seconds.set_result(0)
    return submission


def ignore(_: object) -> None:
    """Neither commits nor progress are wanted."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    documents = read_jsonl(arguments.folder / "corpus.jsonl")
    texts = [
        (place, [TextPart(record.get("title", ""), record["text"])])
        for place, record in enumerate(documents)
    ]
    name = full_name("minilm")
    splitter = open_model(name, fetch_model(name)).splitter()

    def tokens_cut() -> int:
        workers = Workers(1, 384, "fp32", set(), submit_instantly)
        modality = Modality(PassageStream(splitter, ""), workers)
        job = ShardJob({TextPart: modality}, lambda _: {}, ignore, ignore)
        return job.run(texts).tokens

    tokens = tokens_cut()
    print(rate(tokens, race({"job": tokens_cut}, arguments.rounds)["job"]), "tokens a second.")


if __name__ == "__main__":
    main()
