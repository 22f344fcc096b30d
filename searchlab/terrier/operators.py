"""What makes an `Index` a PyTerrier transformer, without importing PyTerrier beforehand."""

import sys
from abc import abstractmethod
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from searchlab.ingest.frames import is_frame

if TYPE_CHECKING:
    from pandas import DataFrame

    from searchlab.terrier.transformer import IndexTransformer


def _delegated(name: str) -> Callable[..., Any]:
    def method(self: "Transforming", *given: Any, **options: Any) -> Any:
        return getattr(self.transformer(), name)(*given, **options)

    return method


@cache
def _also(own: type, other: type) -> type:
    return type(own.__name__, (own, other), {"__module__": own.__module__})


class Transforming:
    """On its own, an index stands for `transformer()`: its default ranker's 1,000 best hits."""

    @abstractmethod
    def _read(self, job: Callable[..., Any], *given: Any, locked: bool = False) -> Any: ...

    def transform(
        self, frame: "DataFrame", ranker: str | None = None, k: int = 1000, *, text: bool = False
    ) -> "DataFrame":
        """The k best hits for each `qid` and `query`. A frame with `docno` is reranked, whole.

        `text` adds each hit's `title` and `text`. It needs pandas, but not PyTerrier.
        """
        from searchlab.terrier.transform import transform

        return self._read(transform, frame, ranker, k, text, locked=True)

    def transformer(
        self, ranker: str | None = None, k: int = 1000, *, text: bool = False
    ) -> "IndexTransformer":
        """`transform` with these arguments, as a `pyterrier.Transformer`."""
        from searchlab.terrier.transformer import IndexTransformer

        return IndexTransformer(self, ranker, k, text)

    def __call__(self, queries: Any) -> Any:
        """As in PyTerrier: a frame for a frame, and records for records."""
        is_records = not (isinstance(queries, str) or is_frame(queries))
        return (self.transformer() if is_records else self.transform)(queries)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """PyTerrier tests with `isinstance`, which asks this, as it does of any proxy."""
        own: Any = type(self)
        theirs = getattr(sys.modules.get("pyterrier"), "Transformer", object)
        return own if issubclass(own, theirs) else _also(own, theirs)

    def __reduce__(self) -> tuple[Any, ...]:
        """By its own class, or a copy would need PyTerrier."""
        return object.__new__, (type(self),), vars(self)

    compile = _delegated("compile")
    transform_gen = _delegated("transform_gen")
    transform_iter = _delegated("transform_iter")
    __rshift__ = _delegated("__rshift__")
    __mod__ = _delegated("__mod__")
    __add__ = _delegated("__add__")
    __mul__ = _delegated("__mul__")
    __rmul__ = _delegated("__rmul__")
    __pow__ = _delegated("__pow__")
    __or__ = _delegated("__or__")
    __and__ = _delegated("__and__")
    __xor__ = _delegated("__xor__")
