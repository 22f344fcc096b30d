"""Which passages share a retriever's batch, and which of them are each other's neighbours."""

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import TfidfTransformer

from searchlab.training.data import topics
from searchlab.training.data.neighbours import neighbour_shares, term_counts, unit_rows
from searchlab.training.objectives.contrastive import ContrastiveLoss

STEMS = np.array([0, 1, 1, 2, 3, 4, 5])  # Tokens 1 and 2 are forms of one word.


def test_rows_are_tfidf_vectors():
    counts = term_counts([np.array([0, 0, 1]), np.array([], int), np.array([1, 2, 2, 2])], 4)
    theirs = TfidfTransformer(sublinear_tf=True).fit(counts)
    ours = unit_rows(counts, theirs.idf_.astype(np.float32))
    np.testing.assert_allclose(ours.toarray(), theirs.transform(counts).toarray(), atol=1e-6)


def test_a_neighbour_shares_a_rare_stem():
    texts = [np.array(text) for text in ([0, 1], [0, 2], [0, 3, 4], [0, 4, 5], [0, 6])]
    excluded = np.eye(5, dtype=bool)
    excluded[4] = True
    shares = neighbour_shares(texts, STEMS, excluded)
    assert shares[:4].argmax(1).tolist() == [1, 0, 3, 2]
    assert shares.sum(1) == pytest.approx([1, 1, 1, 1, 0])


def test_the_loss_wants_the_neighbour_second():
    class Given(torch.nn.Module):
        def forward(self, vectors, _mask):
            return vectors

    def loss(cosines, ignored=(False, False, False), neighbours=(0.0, 1, 0)):
        rows = (torch.tensor([row]) for row in (cosines, ignored, neighbours))
        query, ignored, neighbours = rows
        objective = ContrastiveLoss(Given(), 0.15)
        return objective(query, None, torch.tensor([0]), ignored, torch.eye(3), None, neighbours)

    assert loss([0.9, 0.4, 0.1]) < loss([0.9, 0.1, 0.4])
    assert loss([0.9, 0.4, 0.1], (False, True, True), (0.0, 0, 0)) == 0


def test_a_large_corpus_is_batched_by_topic(monkeypatch):
    monkeypatch.setattr(topics, "_TOPIC_PASSAGES", 20)
    monkeypatch.setattr(topics, "_SAMPLE", 150)
    random = np.random.default_rng(0)
    subjects = random.permutation(np.arange(400) % 4)
    vectors = np.eye(4, dtype=np.float32)[subjects] + random.normal(0, 0.05, (400, 4))
    found = topics.find_topics(vectors.__getitem__, 400, random)
    assert all(len(set(subjects[found == topic])) == 1 for topic in set(found))

    class Batch(list):
        def _replace(self, **_):
            return self

    sampler = topics.topic_sampler(lambda: subjects, 400, 10, 0, lambda rows, _: Batch(rows))
    batches = [sampler(number) for number in range(2 * sampler.size)]
    assert all(len(set(subjects[batch])) == 1 for batch in batches)
    assert sorted(row for batch in batches[: sampler.size] for row in batch) == list(range(400))
    assert {*map(frozenset, batches[:40])} != {*map(frozenset, batches[40:])}
