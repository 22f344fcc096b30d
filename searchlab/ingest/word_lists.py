"""Read a list of stop words."""

import re
from pathlib import Path

from searchlab.ingest.input_file import open_input

# As in Lucene's and Snowball's lists. The # of C# starts no comment.
_COMMENT = re.compile(r"(^|\s)#.*|\|.*")


def read_word_list(path: Path) -> str:
    """The file's text without its comments."""
    with open_input(path) as file:
        return " ".join(_COMMENT.sub("", line) for _, line in file.filled_lines())
