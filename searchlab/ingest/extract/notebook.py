"""A Jupyter notebook of format 3 or 4: each cell's source, and the text of its outputs."""

import json
import re
from collections.abc import Iterator
from typing import Any

from searchlab.analysis.terminal_codes import strip_terminal_codes
from searchlab.errors import UnreadableError
from searchlab.ingest.extract.extracted import Extracted
from searchlab.ingest.extract.headings.finders import find_headings
from searchlab.ingest.extract.headings.markdown import markdown_headings
from searchlab.ingest.extract.pieces import JoinedText
from searchlab.ingest.extract.web_page import read_page
from searchlab.ingest.fields import whole_characters
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.sections import PAGE_BREAK, Heading

MAX_CHARACTERS = 200_000_000  # Most of a large notebook is pictures, which are not kept.

_BASE64 = re.compile(r"data:[\w/+.-]{1,80};base64,[\w+/=]*|(?<![\w+/])[\w+/]{200,}=*", re.A)
# What Python prints for a figure or a rich object, as in "<Figure size 640x480 with 1 Axes>".
_STAND_IN = re.compile(r"\[?<(?:Figure |Axes|IPython\.|[\w.]+ (?:object )?at 0x)[^\n]*>\]?\s*")


def read_notebook(file: InputFile) -> Extracted:
    notebook, text = _load(file), JoinedText(file)
    try:
        sheets = [notebook] if "cells" in notebook else notebook["worksheets"]
        for number, cell in enumerate((cell for sheet in sheets for cell in sheet["cells"]), 1):
            _add_cell(file, text, cell, f"Cell {number}")
        stated = (notebook.get("metadata") or {}).get("title")
    except (AttributeError, KeyError, TypeError):
        raise UnreadableError(file.name, "it is not a notebook of format 3 or 4") from None
    first = next((heading for heading in text.headings if heading.text), None)
    title = stated if isinstance(stated, str) else ""
    return text.extracted(_clean(title) or (first.text if first and first.level == 1 else ""))


def _load(file: InputFile) -> Any:
    with file.text() as stream:
        source = stream.read(MAX_CHARACTERS + 1).lstrip("\ufeff")
    if len(source) > MAX_CHARACTERS:
        raise UnreadableError(file.name, f"a notebook cannot exceed {MAX_CHARACTERS:,} characters")
    if fault := file.check(source) or (not source.strip() and "it is empty"):
        raise UnreadableError(file.name, fault)
    try:
        return json.loads(source, strict=False)
    except (ValueError, RecursionError) as error:
        is_merge = "\n<<<<<<< " in source
        cause = "it has a merge conflict" if is_merge else "it is damaged or half written"
        raise UnreadableError(file.name, f"{cause} ({error})") from None


def _add_cell(file: InputFile, text: JoinedText, cell: Any, label: str) -> None:
    source, kind = _clean(cell.get("source") or cell.get("input")), cell.get("cell_type")
    headings = find_headings(markdown_headings, source) if kind == "markdown" else []
    if kind == "heading":  # Format 3 has cells for them.
        headings = [Heading(0, min(max(cell.get("level", 1), 1), 6), source)]
    # A heading holds over the cells after it, so each cell's label lies below the headings.
    marks = [Heading(0, PAGE_BREAK, label=label)]
    for start, level, name, *_ in headings:
        marks += Heading(start, level, name), Heading(start, PAGE_BREAK, label=label)
    outputs = (shown for output in cell.get("outputs") or () for shown in _output(file, output))
    if (whole := "\n".join(filter(None, [source, *outputs]))).strip():
        text.add(whole, marks, end="\n\n")


def _output(file: InputFile, output: Any) -> Iterator[str]:
    """An output may have several forms. The plainest that says anything is read."""
    if "ename" in output:  # Its traceback would only repeat code.
        yield _clean(f"{output['ename']}: {output.get('evalue', '')}")
        return
    forms = output.get("data") or output  # Format 3 has them in the output, under short names.
    plain = _clean(forms.get("text/plain") or forms.get("text"))
    if plain and not _STAND_IN.fullmatch(plain):
        yield plain
    elif rich := forms.get("text/markdown") or forms.get("text/latex") or forms.get("latex"):
        yield _clean(rich)
    elif page := _joined(forms.get("text/html") or forms.get("html")):
        yield _clean(read_page(file.name, page, keeps_boilerplate=True).text)


def _joined(lines: Any) -> str:
    """A text is stored as one string, or as a list of lines with their ends."""
    return lines if isinstance(lines, str) else "".join(lines or ())


def _clean(lines: Any) -> str:
    """As it is shown: a progress bar overwrites its line, and base64 stands for a picture."""
    text = strip_terminal_codes(whole_characters(_joined(lines)))
    if "\r" in text:
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return _BASE64.sub("", text).rstrip().lstrip("\n")
