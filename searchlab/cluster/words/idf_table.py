"""How many rows hold each of an index's commoner terms, as far as its writers have counted."""

import zlib
from base64 import b64decode, b64encode

import numpy as np

from searchlab.analysis.strings import ABSENT, Interner, Strings
from searchlab.arrays import Doubles
from searchlab.cluster.client.faults import Json
from searchlab.cluster.words.analysed_rows import AnalysedRows
from searchlab.lexical.term_weights import TfIdf

MAX_TERMS = 1 << 18


class IdfTable:
    def __init__(self) -> None:
        self._rows = 0.0
        self._terms = Interner()
        self._holders = np.zeros(0, np.float32)
        self._unnoticed = 1.0  # A term may have about so many holders, and be missing.

    @classmethod
    def from_json(cls, stored: Json) -> "IdfTable":
        table = cls()
        table._rows, table._unnoticed = stored["rows"], stored["unnoticed"]
        table._terms.add_all(Strings.from_bytes(_unpacked(stored["terms"])))
        table._holders = np.frombuffer(_unpacked(stored["holders"]), "<f4")
        return table

    def to_json(self) -> Json:
        return {
            "rows": self._rows,
            "unnoticed": self._unnoticed,
            "terms": _packed(self._terms.strings.text.tobytes()),
            "holders": _packed(self._holders.astype("<f4").tobytes()),
        }

    def add(self, rows: AnalysedRows, weight: float) -> None:
        """Each of these rows stands for `weight` of them."""
        holders = rows.holders()
        held = np.flatnonzero(holders)
        numbers = self._terms.add_all(rows.terms.select(held))
        self._holders = np.pad(self._holders, (0, self._terms.size - len(self._holders)))
        self._holders[numbers] += weight * holders[held]
        self._rows += weight * rows.size
        self._unnoticed = max(self._unnoticed, weight)
        if self._terms.size > MAX_TERMS:
            self._drop_rare_terms()

    def idf(self, terms: Strings) -> Doubles:
        numbers = self._terms.dictionary.find(terms)
        # The geometric mean of the least and the most that it may be.
        holders = np.full(terms.size, np.sqrt(self._unnoticed))
        holders[numbers != ABSENT] = self._holders[numbers[numbers != ABSENT]]
        return TfIdf().idf(holders, round(self._rows))

    def _drop_rare_terms(self) -> None:
        kept = np.argsort(-self._holders, kind="stable")[: MAX_TERMS * 3 // 4]
        terms, self._terms = self._terms.strings.select(kept), Interner()
        self._terms.add_all(terms)
        self._holders = self._holders[kept]
        self._unnoticed = max(self._unnoticed, self._holders.item(-1))


def _packed(data: bytes) -> str:
    return b64encode(zlib.compress(data, 1)).decode()


def _unpacked(text: str) -> bytes:
    return zlib.decompress(b64decode(text))
