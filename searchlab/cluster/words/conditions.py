"""Clauses for the documents that hold some terms, or a phrase. Nothing is scored here."""

from collections.abc import Iterable
from functools import reduce
from operator import and_, or_

from searchlab.analysis.analyzer import STOPPED, Tokens
from searchlab.cluster.clause import Clause
from searchlab.cluster.words.analysed_rows import GAP, indexed
from searchlab.cluster.words.term_fields import SECTION_COUNT, SECTIONS, TEXT_TERMS, TITLE_TERMS

FILES = Clause({"exists": {"field": SECTION_COUNT}})  # the documents that have sections
RECORDS = ~FILES

_FIELDS = {"title": [TITLE_TERMS], "text": [TEXT_TERMS], None: [TITLE_TERMS, TEXT_TERMS]}


def row_field(name: str, of_sections: bool) -> str:
    return f"{SECTIONS}.{name}" if of_sections else name


def rows_holding(terms: list[str], field: str | None, of_sections: bool) -> Clause:
    """The sections, or else the whole documents, with one of these terms."""
    tokens = list(map(indexed, terms))
    names = (row_field(name, of_sections) for name in _FIELDS[field])
    return reduce(or_, (Clause({"terms": {name: tokens}}) for name in names))


def with_section(sections: Clause) -> Clause:
    return Clause({"nested": {"path": SECTIONS, "query": sections.query, "score_mode": "none"}})


def in_order(name: str, terms: Iterable[str | None]) -> Clause:
    """The terms follow each other in this field. None stands for any one word."""
    tokens = (GAP if term is None else indexed(term) for term in terms)
    return Clause({"match_phrase": {name: " ".join(tokens)}})


def holding_any(terms: list[str], field: str | None, has_sections: bool) -> Clause:
    """A section's emphasis counts too, such as the parts of a camelCase word."""
    written = rows_holding(terms, field, False)
    return written | with_section(rows_holding(terms, field, True)) if has_sections else written


def holding_phrase(phrase: Tokens, field: str | None, has_sections: bool) -> Clause:
    """A file's own fields have its whole text, so a phrase may span two sections."""
    spelt = phrase.dictionary.strings.decode()
    terms = [None if term == STOPPED else spelt[term] for term in phrase.terms.tolist()]
    if len(terms) - terms.count(None) == 1:
        return holding_any(spelt, field, has_sections)
    return reduce(or_, (in_order(name, terms) for name in _FIELDS[field]))


def holding_names(names: list[str], with_records: bool) -> Clause:
    files = reduce(and_, (with_section(rows_holding([name], None, True)) for name in names))
    return files | RECORDS if with_records else files
