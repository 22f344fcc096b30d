"""Parse a ranker spec.

cascade = fusion {">" fusion}
fusion  = [number "*"] atom {"+" [number "*"] atom}
atom    = "(" cascade ")" | name ["(" option "=" number {"," ...} ")"] [":" model]
"""

import re
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from searchlab.errors import UsageError
from searchlab.lexical.weighting import Bm25, TfIdf
from searchlab.ranking.cascade import Cascade, Rerank
from searchlab.ranking.contract import Ranker
from searchlab.ranking.dense import Dense
from searchlab.ranking.fusion import Fusion
from searchlab.ranking.lexical import Lexical
from searchlab.ranking.spelling import BARE_MODEL

MAX_PARTS = 50


class _Kind(NamedTuple):
    build: Callable[..., Ranker]
    options: tuple[str, ...]
    takes_model: bool


RANKERS = {
    "tfidf": _Kind(lambda **options: Lexical(TfIdf(**options)), ("slope", "title"), False),
    "bm25": _Kind(lambda **options: Lexical(Bm25(**options)), ("k1", "b", "title"), False),
    "dense": _Kind(Dense, (), True),
    "rerank": _Kind(Rerank, ("depth",), True),
}

_NAME = r"[A-Za-z_]\w*"
_NUMBER = r"-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_MODEL = rf""""[^"]+"|'[^']+'|{BARE_MODEL.pattern}"""


def parse_ranker(spec: str) -> Ranker:
    parser = _Parser(spec)
    ranker = parser.cascade()
    parser.expect(r"\Z", "+, > or the end")
    return ranker


class _Parser:
    def __init__(self, spec: str) -> None:
        self._spec = spec
        self._place = 0
        self._parts = 0

    def cascade(self) -> Ranker:
        ranker = self._fusion()
        while self._accept(">"):
            ranker = Cascade(ranker, self._fusion())
        return ranker

    def expect(self, pattern: str, wanted: str) -> str:
        found = self._accept(pattern)
        if found is None:
            rest = self._spec[self._place :].strip()
            self._fail(f"expected {wanted} " + (f"at {rest[:20]!r}" if rest else "at the end"))
        return found

    def _fusion(self) -> Ranker:
        members: list[Ranker] = []
        weights = []
        while not members or self._accept(r"\+"):
            weight = self._accept(_NUMBER)
            if weight:
                self.expect(r"\*", "* after the weight")
                if not 1e-3 <= float(weight) <= 1e3:
                    self._fail("a weight must be from 0.001 to 1000")
            weights.append(float(weight or 1))
            members.append(self._atom())
        if len(members) == 1 and not weight:
            return members[0]
        return Fusion(tuple(members), tuple(weights))

    def _atom(self) -> Ranker:
        self._parts += 1
        if self._parts > MAX_PARTS:
            self._fail(f"it has more than {MAX_PARTS} rankers and brackets")
        if self._accept(r"\("):
            inner = self.cascade()
            self.expect(r"\)", "a closing bracket")
            return inner
        name = self.expect(_NAME, "a ranker").lower()
        if name not in RANKERS:
            self._fail(f"there is no ranker '{name}', only {', '.join(RANKERS)}")
        options = self._options(name)
        if not self._accept(":"):
            return RANKERS[name].build(**options)
        if not RANKERS[name].takes_model:
            self._fail(f"{name} takes no model")
        model = self.expect(_MODEL, "a model")
        return RANKERS[name].build(**options, model=model[1:-1] if model[0] in "'\"" else model)

    def _options(self, name: str) -> dict[str, float]:
        options: dict[str, float] = {}
        if not self._accept(r"\(") or self._accept(r"\)"):
            return options
        known = RANKERS[name].options
        while not options or self._accept(","):
            option = self.expect(_NAME, "an option")
            if option not in known:
                others = f"only {', '.join(known)}" if known else "nor any other"
                self._fail(f"{name} has no option '{option}', {others}")
            if option in options:
                self._fail(f"{option} is given twice")
            self.expect("=", f"= after {option}")
            options[option] = float(self.expect(_NUMBER, "a number"))
        self.expect(r"\)", "a comma or a closing bracket")
        return options

    def _accept(self, pattern: str) -> str | None:
        match = re.compile(rf"\s*({pattern})").match(self._spec, self._place)
        if match is None:
            return None
        self._place = match.end()
        return match[1]

    def _fail(self, cause: str) -> NoReturn:
        raise UsageError(f"Cannot read the ranker {self._spec[:100]!r}: {cause}.")
