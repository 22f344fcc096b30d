"""Markup in which a heading is one line that starts with a command: Org, LaTeX, roff and such."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from searchlab.ingest.sections import Heading

_LONGEST_SOURCE = 1000
_DEEPEST = 20


@dataclass(frozen=True)
class HeadingCommands:
    heading: str  # a pattern with the groups `command` and `title`
    levels: str  # the commands, from the outermost; without them, a command's length is its level
    markup: str  # a pattern for what a title does not show
    verbatim: str = "(?!)"  # a pattern for blocks that hold no heading

    def __call__(self, text: str) -> Iterator[Heading]:
        for found in re.finditer(f"^(?:{self.verbatim}|{self.heading})", text, re.MULTILINE):
            if command := found["command"]:
                level = self.levels.split().index(command) + 1 if self.levels else len(command)
                title = re.sub(self.markup, "", found["title"][:_LONGEST_SOURCE])
                yield Heading(found.start(), min(level, _DEEPEST), title)


ORG = HeadingCommands(
    r"(?P<command>\*++) (?P<title>.++)",
    "",
    r"^(?:TODO|DONE) |\[#\w]|\s:[\w@:]++\s*+$|\[\[(?:[^][]*+]\[)?|]]|(?<!\S)[*/=~]|[*/=~](?!\S)",
)
LATEX = HeadingCommands(
    r"[ \t]*+\\(?P<command>part|chapter|(?:sub){0,2}section|paragraph)\*?(?:\[[^]\n]*+])? ?"
    r"\{(?P<title>(?>[^{}]|\{(?>[^{}]|\{[^{}]{0,200}+}){0,200}+}){0,300}+)",
    "part chapter section subsection subsubsection paragraph",
    r"\\(?:label|index|footnote)\{[^{}]*+}|\\(?!(?:La)?TeX)[a-zA-Z]++|\\[\"'`^~]?|[{}$]",
    r"[ \t]*+\\begin\{(?P<name>[vV]erbatim|lstlisting|minted|comment)}"
    r"(?s:.*?)(?:\\end\{(?P=name)}|\Z)",
)
ROFF = HeadingCommands(
    # The term of a list item stands on the next line, often after a command that sets its font.
    r"\.(?P<command>S[HhSs]|TP)\b(?:(?<=TP).*+\n(?:\.[BIR]++ )?|[ \t]++)(?P<title>(?!\.).++)",
    "SH Sh SS Ss TP",
    r'\\f(?:\(..|\[\w*+]|.)|\\[&|^%,/c]|\\\*?\(..|\\|"',
)
