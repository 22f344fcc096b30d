"""The table of formats, and which one a file has. A new reader is one file and one row here."""

import re
from collections.abc import Callable, Iterator

from searchlab.errors import UnreadableError, UsageError
from searchlab.ingest.compression import GZIP_MAGIC
from searchlab.ingest.extract.docx import read_docx
from searchlab.ingest.extract.extracted import Extracted
from searchlab.ingest.extract.html import read_html
from searchlab.ingest.extract.pdf import read_pdf
from searchlab.ingest.extract.plain import read_markdown, read_rst, read_text
from searchlab.ingest.fields import Record, Wanted
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.options import ReaderOptions
from searchlab.ingest.records.delimited import read_delimited
from searchlab.ingest.records.json_values import read_json
from searchlab.ingest.records.jsonl import read_jsonl
from searchlab.ingest.records.parquet import read_parquet
from searchlab.ingest.records.smart import read_smart
from searchlab.ingest.records.sqlite import read_sqlite
from searchlab.ingest.records.trec import read_topics, read_trec
from searchlab.ingest.records.xlsx import read_xlsx

EXTRACTORS: dict[str, Callable[[InputFile], Extracted]] = {
    "text": read_text,
    "markdown": read_markdown,
    "rst": read_rst,
    "html": read_html,
    "pdf": read_pdf,
    "docx": read_docx,
}
RECORD_READERS: dict[str, Callable[[InputFile, Wanted, ReaderOptions], Iterator[Record]]] = {
    "jsonl": read_jsonl,
    "json": read_json,
    "csv": read_delimited,
    "tsv": read_delimited,
    "xlsx": read_xlsx,
    "parquet": read_parquet,
    "sqlite": read_sqlite,
    "trec": read_trec,
    "topics": read_topics,
    "smart": read_smart,
}
_BINARY = ("pdf", "docx", "xlsx", "parquet", "sqlite")
_BY_MAGIC = {b"%PDF-": "pdf", b"SQLite format 3\0": "sqlite", b"PAR1\x15": "parquet"}
_BY_SUFFIX = {
    **{f".{name}": name for name in ("rst", "pdf", "docx", "csv", "tsv", "xlsx", "parquet")},
    **dict.fromkeys((".md", ".markdown", ".mdx"), "markdown"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    ".json": "json",
    ".tab": "tsv",
    ".xlsm": "xlsx",
}
_PROLOGUE = r"(?:<[^<>]*+>\s*+){0,3}?"
_BY_HEAD = {
    "smart": re.compile(r"\.I[ \t]+\S+\s*\n\.[A-Z]\s"),
    "trec": re.compile(_PROLOGUE + r"<DOC(?:\s[^<>]*+)?>(?s:.{0,2000}?)<DOCNO>", re.IGNORECASE),
    "topics": re.compile(_PROLOGUE + r"<top>|" + _PROLOGUE + r"<topic\s+number", re.IGNORECASE),
    "html": re.compile(r"<!DOCTYPE html|<html[\s>]", re.IGNORECASE),
    "jsonl": re.compile(r'\{[ \t]*"'),
    "json": re.compile(r'(?:\[\s*+)?\{\s*+"'),
}
_OPENS_OVER_LINES = re.compile(r"\[|\{[ \t]*\n")
_SECOND_OBJECT = re.compile(r".*\}\s*\n\s*\ufeff?\{")


def choose_format(file: InputFile, read_as: str = "", records: bool = True) -> str:
    """By the file's first bytes, its suffix and its first lines. Raises NotTextError."""
    if read_as and read_as not in EXTRACTORS | RECORD_READERS:
        known = ", ".join([*EXTRACTORS, *RECORD_READERS])
        raise UsageError(f"There is no format '{read_as}', only {known}.")
    if read_as:
        return read_as
    by_magic = (name for magic, name in _BY_MAGIC.items() if file.magic.startswith(magic))
    name = next(by_magic, None) or _BY_SUFFIX.get(file.suffix)
    if name is not None and name in _BINARY and (records or name in EXTRACTORS):
        if file.magic.startswith(GZIP_MAGIC):
            raise UnreadableError(file.name, "only text is read through gzip; unpack it first")
        return name
    head = file.head
    if not records:
        return name if name in EXTRACTORS else "text"
    if name in ("json", "jsonl"):  # Each is often saved under the other's name.
        is_lines = _SECOND_OBJECT.match(head) if name == "json" else True
        return "jsonl" if is_lines and not _OPENS_OVER_LINES.match(head) else "json"
    by_head = (name for name, pattern in _BY_HEAD.items() if pattern.match(head))
    return name or next(by_head, "text")
