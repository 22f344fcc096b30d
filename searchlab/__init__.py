"""searchlab: TF-IDF recalls, BERT reranks, and one call compares them.

    index = searchlab.Index("papers")
    index.update("corpus.jsonl")
    index.embed()
    hits = index.search("does vitamin D protect against fractures")

`__init__.pyi` lists the public names, which are all that the commands and the server use. Each is
imported on first use, so that `--help` is immediate.
"""

import ast
from importlib import import_module
from pathlib import Path

_HOMES = {
    name.name: str(statement.module)
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(statement, ast.ImportFrom)
    for name in statement.names
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'searchlab' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
