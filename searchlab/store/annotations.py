"""Labels that a classifier gave to documents. They act as metadata, but are stored apart."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from searchlab.store.catalog import Catalog


class Annotator(NamedTuple):
    model: str
    fingerprint: int


class LabelTable:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    @cached_property
    def annotators(self) -> dict[str, Annotator]:
        """By the field that each one fills."""
        stored = self._catalog.setting("annotations") or {}
        return {field: Annotator(*values) for field, values in stored.items()}

    def of(self, document: int) -> dict[str, str]:
        """One document's labels, by field."""
        query = "SELECT label FROM annotations WHERE fingerprint = ? AND document = ?"
        return {
            field: label
            for field, annotator in self.annotators.items()
            if (label := self._catalog.value(query, annotator.fingerprint, document)) is not None
        }

    def given_by(self, annotator: Annotator) -> list[tuple[int, str]]:
        """The number and the label of each live document that has one."""
        return self._catalog.execute(
            "SELECT number, label FROM documents CROSS JOIN annotations ON number = document"
            " WHERE fingerprint = ? AND label IS NOT NULL",
            (annotator.fingerprint,),
        ).fetchall()

    def unlabelled(self, annotator: Annotator) -> list[int]:
        return self._catalog.column(
            "SELECT number FROM documents WHERE NOT EXISTS"
            " (SELECT 1 FROM annotations WHERE fingerprint = ? AND document = number)"
            " ORDER BY number",
            annotator.fingerprint,
        )

    def add(self, annotator: Annotator, labels: Mapping[int, str | None]) -> None:
        rows = ((annotator.fingerprint, *labelled) for labelled in labels.items())
        self._catalog.executemany("REPLACE INTO annotations VALUES (?, ?, ?)", rows)

    def set_annotator(self, field: str, annotator: Annotator | None) -> None:
        """Choose the model whose labels a field shows, and drop the labels that no field shows."""
        if annotator:
            self.annotators[field] = annotator
        else:
            del self.annotators[field]
        self._catalog.set_setting("annotations", self.annotators)
        shown = json.dumps([kept.fingerprint for kept in self.annotators.values()])
        table = self._catalog.database.table("annotations")
        table.delete_where("fingerprint NOT IN (SELECT value FROM json_each(?))", [shown])
        self.purge()

    def purge(self) -> None:
        """Drop the labels of documents that have gone."""
        table = self._catalog.database.table("annotations")
        table.delete_where("document NOT IN (SELECT number FROM documents)")
