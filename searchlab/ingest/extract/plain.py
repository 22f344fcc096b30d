"""Text, source code, Markdown and reStructuredText. Every line is kept, so that lines stay true."""

import logging
import re
import tomllib

from searchlab.analysis.terminal_codes import strip_terminal_codes
from searchlab.ingest.extract.extracted import Extracted
from searchlab.ingest.extract.headings.finders import choose_finder, find_headings
from searchlab.ingest.extract.headings.markdown import markdown_headings
from searchlab.ingest.extract.headings.titles import rst_headings
from searchlab.ingest.fields import whole_characters
from searchlab.ingest.input_file import InputFile

log = logging.getLogger(__name__)

_TITLE_WITHIN = 4000
_FRONT_MATTER_WITHIN = 100_000
_FRONT_MATTER = re.compile(
    r"\s*+(?:---[ \t]*\n(?P<yaml>.*?)^(?:---|\.\.\.)|\+\+\+[ \t]*\n(?P<toml>.*?)^\+\+\+)[ \t]*$",
    re.DOTALL | re.MULTILINE,
)
_TITLE_LINE = re.compile(r"^title\s*[:=](.+)", re.MULTILINE | re.IGNORECASE)
_FENCED = re.compile(r"^(```|~~~).*?(^\1|\Z)", re.MULTILINE | re.DOTALL)
_MARKDOWN_HEADING = re.compile(r"^#{1,2} +(.+)|^(\S.*)\n=+ *$", re.MULTILINE)
_UNDERLINED = re.compile(r"^ *(.*\w.*)\n([-=~^#*+`'\"])\2{2,} *$", re.MULTILINE)


def read_text(file: InputFile) -> Extracted:
    text = strip_terminal_codes(file.read())
    front = _FRONT_MATTER.match(text, 0, _FRONT_MATTER_WITHIN)
    headings = find_headings(choose_finder(file.name, text), text, front.end() if front else 0)
    return Extracted("", text, headings=headings)


def read_markdown(file: InputFile) -> Extracted:
    text = strip_terminal_codes(file.read())
    title, start = _front_matter(file, text)
    if not title:
        heading = _MARKDOWN_HEADING.search(_FENCED.sub("", text[start : start + _TITLE_WITHIN]))
        title = re.sub(r" #+$", "", (heading[1] or heading[2]).strip()) if heading else ""
    return Extracted(title, text, headings=find_headings(markdown_headings, text, start))


def read_rst(file: InputFile) -> Extracted:
    text = strip_terminal_codes(file.read())
    title, start = _front_matter(file, text)
    # A title is a short line, and the pattern would be slow on a long one.
    head = "\n".join(line[:200] for line in text[start : start + _TITLE_WITHIN].split("\n"))
    heading = _UNDERLINED.search(head)
    title = title or (heading[1].strip() if heading else "")
    return Extracted(title, text, headings=find_headings(rst_headings, text, start))


def _front_matter(file: InputFile, text: str) -> tuple[str, int]:
    """Its title, if any, and its end."""
    if not (front := _FRONT_MATTER.match(text, 0, _FRONT_MATTER_WITHIN)):
        return "", 0
    import yaml

    try:
        if front["toml"] is not None:
            fields = tomllib.loads(front["toml"])
        else:  # This loader builds only strings, lists and dicts, so `3.10` and `No` stay as typed.
            fields = yaml.load(front["yaml"], yaml.BaseLoader) or {}
    except (yaml.YAMLError, ValueError, RecursionError):
        if not (line := _TITLE_LINE.search(front[0])):
            return "", front.end()
        log.warning("%s: its front matter is not valid, so the title is taken as typed.", file.name)
        fields = {"title": line[1].strip().strip("\"'")}
    if not isinstance(fields, dict):  # Two rules with prose between them.
        return "", 0
    title = next((value for key, value in fields.items() if key.lower() == "title"), "")
    if isinstance(title, dict | list) or title in ("~", "null"):
        title = ""
    return whole_characters(" ".join(str(title).split())), front.end()
