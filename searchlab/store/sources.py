"""Old names, which go when their users have moved."""

# ruff: noqa
from sqlite3 import Connection as C
from searchlab.store.source_tables import (
    STREAM as STREAM,
    SourceFile as SourceFile,
    source_label as source_label,
    source_path as source_path,
    StoredSource,
    SourceWriter as W,
)

Source = StoredSource


def list_sources(c: C) -> list[Source]:
    return W(c).all()


def save_source(c: C, s: Source) -> Source:
    return W(c).save(s)


def forget_source(c: C, s: Source) -> None:
    W(c).forget(s)


def count_documents(c: C, s: Source) -> int:
    return W(c).count_documents(s)


def list_files(c: C, s: Source) -> dict[str, SourceFile]:
    return W(c).files(s)


def save_file(c: C, f: SourceFile) -> SourceFile:
    return W(c).save_file(f)


def read_again(c: C, f: int) -> None:
    W(c).read_again(f)


def forget_files(c: C, f: list[int]) -> None:
    W(c).forget_files(f)
