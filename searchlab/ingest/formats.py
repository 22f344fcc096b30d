"""The table of formats. A new format is one file with its reader, and one row here.

A row names its functions as "module:function", below this package. They are imported when first
called, so a search, which only asks what parts a document has, loads no reader.
"""

import pkgutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from searchlab.ingest.parts import Part, TextPart


@dataclass(frozen=True)
class Format:
    name: str
    option: str = ""  # the reader option without which such files are skipped
    parts: str = ""  # (path, metadata as JSON) -> a document's parts, if it has others than text
    has_text: bool = True


FORMATS = {
    row.name: row
    for row in (Format("picture", option="images", parts="pictures:parts", has_text=False),)
}
TEXTLESS_FORMATS = {name: row for name, row in FORMATS.items() if not row.has_text}


def document_parts(format: str, path: Path, title: str, text: str, metadata: str) -> list[Part]:
    """The parts of a stored document, which was read from `path`. This opens no file."""
    row = FORMATS.get(format)  # A stream's documents have no format.
    parts: list[Part] = [TextPart(title, text)] if row is None or row.has_text else []
    return parts + _imported(row.parts)(path, metadata) if row and row.parts else parts


def _imported(name: str) -> Any:
    return pkgutil.resolve_name(f"searchlab.ingest.{name}")
