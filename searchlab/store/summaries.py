"""Open the summary that a commit names."""

from collections.abc import Mapping, Sequence

from searchlab.checked_files import CheckedFile
from searchlab.errors import DamageError
from searchlab.lexical.segment import Segment
from searchlab.lexical.summary import Base, Delta, Summary
from searchlab.store.catalog import CATALOG, Catalog
from searchlab.store.checksums import check_none_is_lost


def open_summary(
    catalog: Catalog, files: Mapping[str, CheckedFile], segments: Sequence[Segment]
) -> Summary:
    """`files` are all that have checksums."""
    check_none_is_lost(catalog, files)
    base = Base(files[catalog.setting("summary")])
    if delta := catalog.setting("delta"):
        return Summary(segments, base, Delta.read(files[delta]), files[delta].path)
    if base.segment_count != len(segments):
        raise DamageError(catalog.folder / CATALOG)
    return Summary(segments, base, Delta.read(None))
