"""Batches of passages on one topic.

In a random batch of a large corpus, a passage has no neighbour, and its rivals are told apart by
their subject alone. A model would spend all its dimensions on telling subjects apart.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse

from searchlab.arrays import Floats, Longs
from searchlab.training.data.samplers import Collate, Random, Sampler

_TOPIC_PASSAGES, _MOST_TOPICS = 4096, 256
_SAMPLE, _ROUNDS = 50_000, 8


def find_topics(embed: Callable[[Longs], Floats], passages: int, random: Random) -> Longs:
    """Each passage's cluster, by spherical k-means. `embed` gives passages' unit vectors."""
    count = min(passages // _TOPIC_PASSAGES, _MOST_TOPICS)
    if count < 2:
        return np.zeros(passages, np.int64)
    sample = embed(random.permutation(passages)[:_SAMPLE])
    centres = sample[:count]
    for _ in range(_ROUNDS):
        nearest = (sample @ centres.T).argmax(1)
        sums = scipy.sparse.identity(count, np.float32, "csc")[:, nearest] @ sample
        centres = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-9)
    groups = np.array_split(np.arange(passages), -(-passages // _SAMPLE))
    return np.concatenate([(embed(group) @ centres.T).argmax(1) for group in groups])


def topic_sampler(
    topics: Callable[[], Longs], passages: int, batch_size: int, seed: int, collate: Collate
) -> Sampler:
    """The `topics` need not be known until the first batch."""
    batches = max(passages // max(batch_size, 2), 1)

    def shuffle(random: Random) -> list[Longs]:
        groups = np.array_split(np.argsort(topics() + random.random(passages)), batches)
        return [groups[place] for place in random.permutation(batches)]

    return Sampler(batches, shuffle, collate, seed, least=2)
