"""Text, source code, Markdown and reStructuredText. The text is kept whole, so lines stay true."""

import re

from searchlab.ingest.extract.extracted import Extracted
from searchlab.ingest.input_file import InputFile

_TITLE_WITHIN = 4000
_FRONT_MATTER = re.compile(r"\A(---|\+\+\+)\n(.*?\n)\1\n", re.DOTALL)
_STATED_TITLE = re.compile(r"^title\s*[:=](.+)", re.MULTILINE | re.IGNORECASE)
_FENCED = re.compile(r"^(```|~~~).*?(^\1|\Z)", re.MULTILINE | re.DOTALL)
_MARKDOWN_HEADING = re.compile(r"^#{1,2} +(.+)|^(\S.*)\n=+ *$", re.MULTILINE)
_UNDERLINED = re.compile(r"^ *(.*\w.*)\n([-=~^#*+`'\"])\2{2,} *$", re.MULTILINE)


def read_text(file: InputFile) -> Extracted:
    return Extracted("", file.read())


def read_markdown(file: InputFile) -> Extracted:
    text = file.read()
    head = text[:_TITLE_WITHIN]
    if front := _FRONT_MATTER.match(head):
        if stated := _STATED_TITLE.search(front[2]):
            return Extracted(stated[1].strip().strip("\"'"), text)
        head = head[front.end() :]
    heading = _MARKDOWN_HEADING.search(_FENCED.sub("", head))
    title = (heading[1] or heading[2]) if heading else ""
    return Extracted(re.sub(r" #+$", "", title.strip()), text)


def read_rst(file: InputFile) -> Extracted:
    text = file.read()
    # A title is a short line, and the pattern would be slow on a long one.
    head = "\n".join(line[:200] for line in text[:_TITLE_WITHIN].split("\n"))
    heading = _UNDERLINED.search(head)
    return Extracted(heading[1].strip() if heading else "", text)
