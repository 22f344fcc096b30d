"""searchlab: TF-IDF recalls, BERT reranks, and one call compares them.

    index = searchlab.Index("papers")
    index.update("corpus.jsonl")
    index.embed()
    hits = index.search("does vitamin D protect against fractures")

The names below are the public API. They load on first use, so that `--help` is immediate.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from searchlab.errors import SearchlabError, UsageError
    from searchlab.evaluation.runs import Ranking
    from searchlab.index import Index
    from searchlab.jobs.encode_sources import encode
    from searchlab.jobs.train_model import train
    from searchlab.model import Model
    from searchlab.predictor import Predictor
    from searchlab.search.hits import Hit
    from searchlab.vector_files.output_reader import load_vectors

__all__ = [
    "Hit",
    "Index",
    "Model",
    "Predictor",
    "Ranking",
    "SearchlabError",
    "UsageError",
    "encode",
    "load_vectors",
    "train",
]

_HOMES = {
    "Hit": "search.hits",
    "Index": "index",
    "Model": "model",
    "Predictor": "predictor",
    "train": "jobs.train_model",
    "encode": "jobs.encode_sources",
    "load_vectors": "vector_files.output_reader",
    "Ranking": "evaluation.runs",
    "SearchlabError": "errors",
    "UsageError": "errors",
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'searchlab' has no attribute '{name}'")
        return getattr(import_module(f"searchlab.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
