"""Open the summary that a commit names."""

from collections.abc import Mapping, Sequence

from searchlab.checked_files import CheckedFile
from searchlab.errors import DamageError
from searchlab.lexical.segment import Segment
from searchlab.lexical.summary import Base, Delta, Summary
from searchlab.store.catalog import CATALOG, Catalog


def open_summary(
    catalog: Catalog, files: Mapping[str, CheckedFile], segments: Sequence[Segment]
) -> Summary:
    """`files` are all that have checksums, so one too many means that its row was lost."""
    named = len(segments) + len(catalog.summary_files())
    if sum(file.endswith((".segment", ".summary")) for file in files) != named:
        raise DamageError(catalog.folder / CATALOG)
    base = Base(files[catalog.setting("summary")])
    if delta := catalog.setting("delta"):
        return Summary(segments, base, Delta.read(files[delta]), files[delta].path)
    if base.segment_count != len(segments):
        raise DamageError(catalog.folder / CATALOG)
    return Summary(segments, base, Delta.read(None))
