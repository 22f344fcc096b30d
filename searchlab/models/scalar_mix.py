"""Moved."""

from searchlab.models.embedder import ScalarMix as ScalarMix
