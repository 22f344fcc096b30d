"""Which tests share a worker under `--dist loadgroup`, and in which order they start."""

import pytest

# These start first, longest first, so that neither worker idles at the end.
LONGEST = ["cluster", "retriever", "safety", "suite_training", "models", "trainer", "page"]
LONGEST += ["judge_tab", "manual", "pretraining", "dense_weight", "watch"]


def schedule(items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group(item)))
    items.sort(key=_place)


def _group(item):
    """A file shares its fixtures. The cluster's tests share a worker, so one cluster serves all."""
    name = item.path.stem.removeprefix("test_")
    return "cluster" if name.startswith("cluster_") or "cluster" in item.fixturenames else name


def _place(item):
    """The test that kills a node ends its group, or the node would have to start again."""
    group = _group(item)
    rank = LONGEST.index(group) if group in LONGEST else len(LONGEST)
    return rank, item.path.stem == "test_cluster_failover"
