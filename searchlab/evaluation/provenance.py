"""What made a run, in enough detail to make it again."""

from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from searchlab.checkpoints.names import is_folder
from searchlab.ranking.candidate_reader import PairReader
from searchlab.ranking.contract import Ranker
from searchlab.ranking.dense import Dense
from searchlab.ranking.maxsim import MaxSim
from searchlab.ranking.tree import leaves
from searchlab.store.snapshot import Snapshot


def provenance(snapshot: Snapshot, ranker: Ranker, hits: int) -> dict[str, Any]:
    models = (_model(snapshot, leaf) for leaf in leaves(ranker))
    return {
        "spec": str(ranker),
        "options": asdict(ranker),  # type: ignore[call-overload]
        "models": list({own["model"]: own for own in models if own}.values()),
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
    if isinstance(leaf, PairReader):
        model = leaf.scorer().model
        revision = None if is_folder(model.name) else model.folder.name
        return {"model": model.name, "revision": revision, "fingerprint": model.fingerprint()}
    if isinstance(leaf, Dense | MaxSim):
        embedded = snapshot.vectors(leaf.model)
        _, name, settings, _ = embedded.vector_set
        facts = {
            own: getattr(settings, own) for own in ("revision", "fingerprint", "truncate", "fast")
        }
        facts["approximate"] = bool(embedded.approximation)
        return {"model": name, **facts, "missing": int(embedded.pending.sum())}
    return None
