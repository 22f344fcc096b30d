"""TEMPORARY: the old name, until the server has moved to `requirements`."""

from searchlab.ranking.reranker import PairReranker

PairReader = PairReranker
