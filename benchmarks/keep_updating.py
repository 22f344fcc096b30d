"""The writer of serve_load.py: replace and embed a few documents, again and again.

It reads a JSON list of texts from stdin, prints a line after each update, and ends with stdin.
"""

import json
import random
import select
import sys

import searchlab

CHANGED, PAUSE = 5, 2.0  # documents in each update, and the seconds after it


def main(folder: str, seed: str) -> None:
    index, choose = searchlab.Index(folder), random.Random(seed)
    texts = json.loads(sys.stdin.readline())
    while True:
        index.update(
            {"id": f"load-{number}", "text": " ".join(choose.sample(texts, 10))}
            for number in range(CHANGED)
        )
        index.embed(threads=1)
        print(flush=True)
        if select.select([sys.stdin], [], [], PAUSE)[0]:
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
