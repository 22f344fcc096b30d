"""Moved."""

from searchlab.models.embedder import CorpusWords as CorpusWords
