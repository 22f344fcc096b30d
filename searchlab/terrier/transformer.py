"""A ranker of an index as a subclass of PyTerrier's Transformer. Only this file imports it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from searchlab.errors import SearchlabError, install_hint

try:
    import pyterrier
except ModuleNotFoundError:
    raise SearchlabError(f"A transformer needs {install_hint('pyterrier')}.") from None

if TYPE_CHECKING:
    from pandas import DataFrame

    from searchlab.terrier.operators import Transforming


# PyTerrier's grid search sets its fields, and its experiments share the stages that are equal.
@dataclass(unsafe_hash=True)
class IndexTransformer(pyterrier.Transformer):  # type: ignore[misc]
    source: "Transforming"  # Its pipelines take an attribute called `index` for a method.
    ranker: str | None = None
    k: int = 1000
    text: bool = False

    def transform(self, inp: "DataFrame") -> "DataFrame":
        pyterrier.validate.columns(inp, includes=["qid", "query"], context=self)
        return self.source.transform(inp, self.ranker, self.k, text=self.text)
