"""Moved."""

from pathlib import Path

from searchlab.models.network import HEAD_PREFIX as HEAD_PREFIX
from searchlab.models.network import Network as Network
from searchlab.models.network import NetworkSettings as NetworkSettings


def build_network(settings: NetworkSettings) -> Network:
    return settings.build()


def load_network(settings: NetworkSettings, weights: Path) -> Network:
    return settings.load(weights)
