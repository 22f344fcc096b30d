"""Parse a ranker spec.

cascade = fusion {">" fusion}
fusion  = [number "*"] atom {"+" [number "*"] atom}
atom    = "(" cascade ")" | name ["(" option "=" number {"," ...} ")"] [":" model]
        | "rrf" "(" cascade "," cascade {"," cascade} ["," "k" "=" number] ")"
        | "run" ["(" "depth" "=" number ")"] ":" file
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NoReturn, Protocol

from searchlab.endpoints.address import is_endpoint, parse_endpoint, without_addresses
from searchlab.errors import UsageError
from searchlab.ranking.cascade import Cascade, Rerank
from searchlab.ranking.contract import Ranker
from searchlab.ranking.custom_stages import CustomReranker, CustomRetriever, CustomStage
from searchlab.ranking.dense import Dense
from searchlab.ranking.fusion import Fusion, RankFusion, is_weighted
from searchlab.ranking.hybrid import Hybrid
from searchlab.ranking.lexical import Bm25Ranker, TfIdfRanker
from searchlab.ranking.match import Match
from searchlab.ranking.maxsim import MaxSim
from searchlab.ranking.ranker_options import BARE_MODEL, WEIGHTS, as_arguments, options_of
from searchlab.ranking.reranker import Cross, Likelihood, Reranker
from searchlab.scanner import NUMBER, Scanner

MAX_PARTS = 50

# Every ranker that a spec can name. A new one is added here, and nowhere else.
RANKERS: list[type[Ranker]] = [
    TfIdfRanker,
    Bm25Ranker,
    Match,
    Dense,
    Rerank,
    Hybrid,
    Cross,
    MaxSim,
    Likelihood,
]

STAGE_NAME = r"[^\W\d][\w.-]*"
_RUN_FILE = r"(?i:run)\s*(?:\([^)]*\)\s*)?:"
_NAME = r"[A-Za-z_]\w*"
_MODEL = rf""""[^"]+"|'[^']+'|{BARE_MODEL.pattern}"""


class Stages(Protocol):
    """What one call adds to the rankers that a spec can name."""

    @property
    def names(self) -> list[str]: ...

    def named(self, name: str) -> Ranker: ...

    def from_file(self, label: str, path: str) -> Ranker: ...


def parse_ranker(spec: str) -> Ranker:
    """It takes no custom stage and reads no file, so the spec may come from anyone."""
    if not isinstance(spec, str):
        raise UsageError(f"Here a ranker must be a spec, such as 'bm25', not {spec!r:.40}.")
    return _parsed(spec)


@lru_cache(maxsize=128)
def _parsed(spec: str) -> Ranker:
    check_recalls(ranker := _Parser(spec).whole())
    return ranker


def parse_with_stages(spec: str, stages: Stages) -> Ranker:
    """The spec may be a part of another, so `check_recalls` is left to the caller."""
    return _Parser(spec, stages).whole()


def is_built_in(name: str) -> bool:
    return name.lower() in ("rrf", *(kind.name for kind in RANKERS))


def check_recalls(ranker: Ranker) -> None:
    """Refuse a reranker where there is no earlier stage to give it candidates."""
    if isinstance(ranker, Reranker | CustomReranker):
        raise ranker.cannot_recall()
    for inner in [ranker.first] if isinstance(ranker, Cascade) else ranker.inner:
        check_recalls(inner)


def reranked(specs: Sequence[str], rerank: str | None, first: str = "tfidf") -> list[str]:
    """Each spec, or else `first`, followed by `rerank` if there is one."""
    if rerank is None:
        return list(specs)
    return [f"{spec} > {rerank}" for spec in specs or [first]]


def _unquoted(text: str) -> str:
    return text[1:-1] if text[0] in "'\"" else text


class _Parser(Scanner):
    def __init__(self, spec: str, stages: Stages | None = None) -> None:
        super().__init__(spec, "ranker")
        self._stages = stages
        self._parts = 0

    def whole(self) -> Ranker:
        ranker = self.cascade()
        self.expect(r"\Z", "+, > or the end")
        return ranker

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
                if not WEIGHTS.least <= float(weight) <= WEIGHTS.most:
                    self.fail(f"a weight must be from {WEIGHTS.least} to {WEIGHTS.most}")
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
        if self.sees(_RUN_FILE):
            return self._run_file()
        if stage := self._named_stage():
            return stage
        name = self.expect(_NAME, "a ranker").lower()
        if name == "rrf":
            return self._rank_fusion()
        kinds = {kind.name: kind for kind in RANKERS}
        if name not in kinds:
            if self.sees(r"[\w-]*[./]"):
                self.fail("a run file is written run:FILE")
            known = [*(self._stages.names if self._stages else ()), *kinds]
            self.fail(f"there is no ranker '{name}', only {', '.join(known)} and rrf")
        kind = kinds[name]
        numbers = self._options(kind, name)
        model = self._model(kind) if self.accept(":") else {}
        return kind(**as_arguments(kind, numbers), **model)

    def _named_stage(self) -> Ranker | None:
        start, name = self.place, self.accept(STAGE_NAME)
        if not (self._stages and name and name in self._stages.names):
            self.place = start
            return None
        if is_built_in(name):
            self.fail(f"{name} is both a row of yours and a ranker of searchlab's; rename the row")
        stage = self._stages.named(name)
        if isinstance(stage, CustomStage) and (numbers := self._options(type(stage), name)):
            return replace(stage, **as_arguments(type(stage), numbers))
        return stage

    def _run_file(self) -> Ranker:
        if self._stages is None:
            self.fail("a run file is a stage only in `run` and `compare`, and cannot be saved")
        self.expect(_NAME, "run")
        arguments = as_arguments(CustomRetriever, self._options(CustomRetriever, "run"))
        self.expect(":", "a colon")
        file = self.expect(_MODEL, "a file")
        return replace(self._stages.from_file(f"run:{file}", _unquoted(file)), **arguments)

    def _model(self, kind: type[Ranker]) -> dict[str, str]:
        if "model" not in kind.__dataclass_fields__:
            self.fail(f"{kind.name} takes no model")
        model = _unquoted(self.expect(_MODEL, "a model"))
        return {"model": str(parse_endpoint(model)) if is_endpoint(model) else model}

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
        weighted = [part if is_weighted(part) else Fusion((part,), (1,)) for part in parts]
        members = tuple(part.members[0] for part in weighted)
        return RankFusion(members, tuple(part.weights[0] for part in weighted), k)

    def _options(self, kind: type[Ranker], name: str) -> dict[str, float]:
        options: dict[str, float] = {}
        if not self.accept(r"\(") or self.accept(r"\)"):
            return options
        known = options_of(kind)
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
        shown = without_addresses(self.text)[:100]
        raise UsageError(f"Cannot read the ranker {shown!r}: {cause}.")
