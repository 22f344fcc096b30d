"""Check what a caller gives to `Judging`, and spell a grade's version as text."""

import re
from collections.abc import Sequence
from numbers import Integral

from searchlab.errors import UsageError
from searchlab.ingest.fields import BadRecordError, as_id
from searchlab.jobs.default_specs import MAX_RANKERS
from searchlab.jobs.grade_files import GRADES
from searchlab.store.grades import GradeVersion

_MOST = 1 << 31


def checked_specs(rankers: Sequence[str]) -> list[str]:
    specs = [rankers] if isinstance(rankers, str) else list(rankers)
    if len(specs) > MAX_RANKERS or not all(isinstance(spec, str) for spec in specs):
        raise UsageError(f"The rankers are a list of at most {MAX_RANKERS} specs.")
    return list(dict.fromkeys(specs))


def checked_id(value: object) -> str:
    try:
        return as_id(value)
    except BadRecordError as error:
        raise UsageError(f"Cannot use that id: {error}.") from None


def checked_grade(grade: int) -> int:
    if not isinstance(grade, Integral) or isinstance(grade, bool) or grade not in GRADES:
        raise UsageError(
            f"A grade is 0 (not relevant), 1 (partly) or 2 (relevant), not {grade!r:.40}."
        )
    return int(grade)


def whole_number(name: str, value: int, least: int) -> int:
    if not isinstance(value, Integral) or value < least:
        raise UsageError(f"{name} must be a whole number of at least {least}, not {value!r:.40}.")
    return min(int(value), _MOST)


def version_text(version: GradeVersion) -> str:
    """Text, since JavaScript would round the checksum."""
    return f"{version.checksum.to_bytes(8, signed=True).hex()}.{version.revision}"


def parse_version(text: str | None) -> GradeVersion | None:
    if text is None:
        return None
    if not (parts := re.fullmatch(r"([0-9a-f]{16})\.([0-9]{1,9})", str(text))):
        raise UsageError(f"A version is what `next` gave, not {text!r:.40}.")
    return GradeVersion(int.from_bytes(bytes.fromhex(parts[1]), signed=True), int(parts[2]))
