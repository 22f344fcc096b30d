"""What made a run, in enough detail to make it again."""

from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from searchlab.checkpoints.names import is_folder
from searchlab.ranking.contract import Ranker
from searchlab.ranking.dense import Dense
from searchlab.ranking.maxsim import MaxSim
from searchlab.ranking.reranker import PairReranker
from searchlab.ranking.tree import leaves
from searchlab.store.snapshot import Snapshot


def provenance(snapshot: Snapshot, ranker: Ranker, hits: int) -> dict[str, Any]:
    models = (_model(snapshot, leaf) for leaf in leaves(ranker))
    return {
        "spec": str(ranker),
        "options": asdict(ranker),
        "models": list({model["model"]: model for model in models if model}.values()),
        "hits": hits,
        "searchlab": version("searchlab"),
        "index": {
            "name": snapshot.folder.name,
            "commit": snapshot.commit_name,
            "documents": snapshot.size,
            "stemmer": snapshot.analyzer.stemmer,
            "stop_words": list(snapshot.analyzer.stop_words),
        },
    }


def _model(snapshot: Snapshot, leaf: Ranker) -> dict[str, Any] | None:
    if isinstance(leaf, PairReranker):
        model = leaf.scorer().model
        revision = None if is_folder(model.name) else model.folder.name
        return {"model": model.name, "revision": revision, "fingerprint": model.fingerprint()}
    if isinstance(leaf, Dense | MaxSim):
        stored = snapshot.vectors(leaf.model)
        _, name, settings, _ = stored.vector_set
        facts = {
            fact: getattr(settings, fact)
            for fact in ("revision", "fingerprint", "truncate", "fast")
        }
        facts["approximate"] = bool(stored.approximation)
        return {"model": name, **facts, "missing": int(stored.pending.sum())}
    return None
