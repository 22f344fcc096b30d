"""Where documents come from. A new kind is one file here, and one row in source_kinds.py."""

import os
import re
from pathlib import PurePath

# The one location of everything that cannot be read again: stdin, pipes and Python's iterables.
STREAM = "-"
# A note on an exception that the caller's iterable raised, which is then no fault of the index.
SOURCE_FAILED = "This happened while searchlab read a source; the index is as it was."

_URL = re.compile(r"(?i)\s*https?://")


def is_url(name: str) -> bool:
    """A site's location is a URL, and so is the name of each of its entries."""
    return bool(_URL.match(name))


def file_key(label: str, name: str) -> str:
    """A file's path from its source's label. A file's name need not be UTF-8, and an id must."""
    if is_url(name):
        return name
    return os.fsencode(PurePath(label, name)).decode(errors="backslashreplace")
