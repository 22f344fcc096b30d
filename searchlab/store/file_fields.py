"""The metadata `path` and `modified` of a document that is a whole file.

They come from the catalogue's record of the file, so touching a file changes no document.
"""

from collections.abc import Iterator
from typing import Any

from searchlab.ingest.fields import find_field
from searchlab.ingest.sources import file_key
from searchlab.store.source_tables import SourceFile, SourceTables, StoredSource

FILE_FIELDS = ("path", "modified")


def file_fields(source: StoredSource, file: SourceFile) -> dict[str, str]:
    """The path starts at the source, as an id does, so it survives a move and shows no more."""
    if not file.is_whole:
        return {}
    fields = {"path": file_key(source.label, file.name), "modified": file.state.modified}
    return {name: value for name, value in fields.items() if value}


def group_of(field: str, value: str) -> str:
    """A path's folder or a time's day, which many files share."""
    return value[: value.rfind("/") + 1 if field == "path" else len("2026-01-31")]


def file_field_values(sources: SourceTables, field: str) -> Iterator[tuple[int, str]]:
    """The number and the value of each document that has this field from its file."""
    for number, source, file in sources.whole_files():
        if value := file_fields(source, file).get(field):
            yield number, value


def has_file_field(sources: SourceTables, field: str) -> bool:
    return any(file_field_values(sources, field))


def with_file_fields(
    metadata: dict[str, Any], source: StoredSource, file: SourceFile
) -> dict[str, Any]:
    """A document's own field of either name is kept instead."""
    filled = [name for name, value in metadata.items() if value is not None]
    fields = file_fields(source, file).items()
    return metadata | {name: value for name, value in fields if not find_field(filled, [name])}
