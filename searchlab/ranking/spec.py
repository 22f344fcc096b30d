"""Parse a ranker spec.

cascade = fusion {">" fusion}
fusion  = [number "*"] atom {"+" [number "*"] atom}
atom    = "(" cascade ")" | name ["(" option "=" number {"," ...} ")"] [":" model]
        | "rrf" "(" cascade "," cascade {"," cascade} ["," "k" "=" number] ")"
"""

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from typing import Any, NamedTuple, NoReturn

from searchlab.errors import UsageError
from searchlab.lexical.term_weights import Bm25, TfIdf, Weighting
from searchlab.ranking.cascade import Cascade, Rerank
from searchlab.ranking.contract import Ranker
from searchlab.ranking.cross import Cross
from searchlab.ranking.dense import Dense
from searchlab.ranking.fusion import Fusion, RankFusion, is_weighted
from searchlab.ranking.hybrid import Hybrid
from searchlab.ranking.lexical import Lexical
from searchlab.ranking.likelihood import Likelihood
from searchlab.ranking.limits import WEIGHT
from searchlab.ranking.maxsim import MaxSim
from searchlab.ranking.spec_text import BARE_MODEL
from searchlab.scanner import NUMBER, Scanner

MAX_PARTS = 50


class _Kind(NamedTuple):
    build: Callable[..., Ranker]
    options: tuple[str, ...]
    takes_model: bool


def _lexical(weighting: type[Weighting], **options: Any) -> Lexical:
    own = {field.name: options.pop(field.name, field.default) for field in fields(weighting)}
    return Lexical(weighting(**own), **options)


def _neural(ranker: Any) -> _Kind:
    return _Kind(
        ranker, tuple(field.name for field in fields(ranker) if field.name != "model"), True
    )


_FEEDBACK = "feedback", "terms", "mix"
RANKERS = {
    "tfidf": _Kind(partial(_lexical, TfIdf), ("slope", "title", *_FEEDBACK), False),
    "bm25": _Kind(partial(_lexical, Bm25), ("k1", "b", "title", "proximity", *_FEEDBACK), False),
    "dense": _neural(Dense),
    "rerank": _neural(Rerank),
    "hybrid": _neural(Hybrid),
    "cross": _neural(Cross),
    "maxsim": _neural(MaxSim),
    "likelihood": _neural(Likelihood),
}

_NAME = r"[A-Za-z_]\w*"
_MODEL = rf""""[^"]+"|'[^']+'|{BARE_MODEL.pattern}"""


def parse_ranker(spec: str) -> Ranker:
    parser = _Parser(spec)
    ranker = parser.cascade()
    parser.expect(r"\Z", "+, > or the end")
    ranker.check_recalls()
    return ranker


def reranked(specs: Sequence[str], rerank: str | None) -> list[str]:
    """Each spec, or else tfidf, followed by `rerank` if there is one."""
    if rerank is None:
        return list(specs)
    return [f"{first} > {rerank}" for first in specs or ["tfidf"]]


class _Parser(Scanner):
    def __init__(self, spec: str) -> None:
        super().__init__(spec, "ranker")
        self._parts = 0

    def cascade(self) -> Ranker:
        ranker = self._fusion()
        while self.accept(">"):
            ranker = Cascade(ranker, self._fusion())
        return ranker

    def _fusion(self) -> Ranker:
        members: list[Ranker] = []
        weights = []
        while not members or self.accept(r"\+"):
            weight = self.accept(NUMBER)
            if weight:
                self.expect(r"\*", "* after the weight")
                if not WEIGHT.least <= float(weight) <= WEIGHT.most:
                    self.fail(f"a weight must be from {WEIGHT.least} to {WEIGHT.most}")
            weights.append(float(weight or 1))
            members.append(self._atom())
        if len(members) == 1 and not weight:
            return members[0]
        return Fusion(tuple(members), tuple(weights))

    def _atom(self) -> Ranker:
        self._parts += 1
        if self._parts > MAX_PARTS:
            self.fail(f"it has more than {MAX_PARTS} rankers and brackets")
        if self.accept(r"\("):
            inner = self.cascade()
            self.expect(r"\)", "a closing bracket")
            return inner
        name = self.expect(_NAME, "a ranker").lower()
        if name == "rrf":
            return self._rank_fusion()
        if name not in RANKERS:
            self.fail(f"there is no ranker '{name}', only {', '.join(RANKERS)} and rrf")
        options = self._options(name)
        if not self.accept(":"):
            return RANKERS[name].build(**options)
        if not RANKERS[name].takes_model:
            self.fail(f"{name} takes no model")
        model = self.expect(_MODEL, "a model")
        return RANKERS[name].build(**options, model=model[1:-1] if model[0] in "'\"" else model)

    def _rank_fusion(self) -> Ranker:
        self.expect(r"\(", "a bracket after rrf")
        parts: list[Ranker] = []
        k = RankFusion.k
        while not parts or self.accept(","):
            if self.accept(r"k\s*="):
                k = float(self.expect(NUMBER, "a number"))
                break
            parts.append(self.cascade())
        self.expect(r"\)", "a comma or a closing bracket")
        if len(parts) < 2:
            self.fail("rrf takes two rankers or more, as in rrf(bm25, dense)")
        weighted = [own if is_weighted(own) else Fusion((own,), (1,)) for own in parts]
        members = tuple(own.members[0] for own in weighted)
        return RankFusion(members, tuple(own.weights[0] for own in weighted), k)

    def _options(self, name: str) -> dict[str, float]:
        options: dict[str, float] = {}
        if not self.accept(r"\(") or self.accept(r"\)"):
            return options
        known = RANKERS[name].options
        while not options or self.accept(","):
            option = self.expect(_NAME, "an option")
            if option not in known:
                others = f"only {', '.join(known)}" if known else "nor any other"
                self.fail(f"{name} has no option '{option}', {others}")
            if option in options:
                self.fail(f"{option} is given twice")
            self.expect("=", f"= after {option}")
            options[option] = float(self.expect(NUMBER, "a number"))
        self.expect(r"\)", "a comma or a closing bracket")
        return options

    def fail(self, cause: str, place: int | None = None) -> NoReturn:
        """A spec is short enough to quote."""
        raise UsageError(f"Cannot read the ranker {self.text[:100]!r}: {cause}.")
