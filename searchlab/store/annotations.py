"""Labels that a classifier gave to documents. They act as metadata, but are stored apart."""

import json
import sqlite3
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from searchlab.store.commit_state import read_setting, write_setting

if TYPE_CHECKING:
    from sqlite_utils import Database


class Annotator(NamedTuple):
    model: str
    fingerprint: int


class LabelTable:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    @cached_property
    def annotators(self) -> dict[str, Annotator]:
        """By the field that each one fills."""
        stored = read_setting(self._connection, "annotations") or {}
        return {field: Annotator(*values) for field, values in stored.items()}

    def of(self, document: int) -> dict[str, str]:
        """One document's labels, by field."""
        query = "SELECT label FROM annotations WHERE fingerprint = ? AND document = ?"
        return {
            field: label
            for field, annotator in self.annotators.items()
            for (label,) in self._connection.execute(query, (annotator.fingerprint, document))
            if label is not None
        }

    def given_by(self, annotator: Annotator) -> list[tuple[int, str]]:
        """The number and the label of each live document that has one."""
        return self._connection.execute(
            "SELECT number, label FROM annotations JOIN documents ON number = document"
            " WHERE fingerprint = ? AND label IS NOT NULL",
            (annotator.fingerprint,),
        ).fetchall()

    def unlabelled(self, annotator: Annotator) -> list[int]:
        rows = self._connection.execute(
            "SELECT number FROM documents WHERE NOT EXISTS"
            " (SELECT 1 FROM annotations WHERE fingerprint = ? AND document = number)",
            (annotator.fingerprint,),
        )
        return [number for (number,) in rows]


class LabelWriter(LabelTable):
    def __init__(self, database: "Database") -> None:
        super().__init__(database.conn)
        self._table = database.table("annotations")

    def add(self, annotator: Annotator, labels: Mapping[int, str | None]) -> None:
        rows = ((annotator.fingerprint, *labelled) for labelled in labels.items())
        self._connection.executemany("REPLACE INTO annotations VALUES (?, ?, ?)", rows)

    def set_annotator(self, field: str, annotator: Annotator | None) -> None:
        """Choose the model whose labels a field shows, and drop the labels that no field shows."""
        if annotator:
            self.annotators[field] = annotator
        else:
            del self.annotators[field]
        write_setting(self._connection, "annotations", self.annotators)
        shown = json.dumps([kept.fingerprint for kept in self.annotators.values()])
        self._table.delete_where("fingerprint NOT IN (SELECT value FROM json_each(?))", [shown])
        self.purge()

    def purge(self) -> None:
        """Drop the labels of documents that have gone."""
        self._table.delete_where("document NOT IN (SELECT number FROM documents)")
