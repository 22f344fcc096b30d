"""The table of formats. A new format is one file with its reader, and one row here.

A row names its functions as "module:function", below this package. They are imported when first
called, so a search, which only asks what parts a document has, loads no reader.
"""

import pkgutil
import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from searchlab.errors import import_extra
from searchlab.ingest.parts import IndexedFile, Part, TextPart
from searchlab.ingest.reader_options import ReaderOptions

if TYPE_CHECKING:
    from searchlab.ingest.input_file import InputFile


@dataclass(frozen=True)
class Format:
    """Most rows need only a name, a reader and suffixes.

    What the reader takes and returns depends on `gives`:
      document   (file) -> Extracted
      records    (file, wanted, options) -> Iterator[Record]
      cells      (file, wanted, options) -> ContextManager[CellTable], whose rows become records
    """

    name: str
    reader: str
    suffixes: str = ""  # with spaces between them
    gives: Literal["document", "records", "cells"] = "document"
    # Text is decoded before it is read. "mixed" names its encodings itself. Both may be gzipped.
    content: Literal["text", "mixed", "binary"] = "text"
    magic: bytes = b""  # a pattern for the first bytes, which outweighs the suffix
    member: str = ""  # a file in a zip archive, which outweighs the archive's suffix
    sniffer: str = ""  # (file) -> whether a file with no known suffix has this format
    head: str = ""  # a pattern for the first characters, which is tried last
    library: str = ""  # a module of the "files" extra, which the reader's file imports
    option: str = ""  # the reader option without which such files are skipped
    description: str = ""  # for messages about a file that is skipped
    parts: str = ""  # (IndexedFile) -> a document's parts other than its text
    sidecars: str = ""  # the suffixes of files beside it, of its name, that its reader reads too
    runs: str = ""  # (file) -> Iterator[RecordRun]: a faster way to the same records
    as_document: str = ""  # the format that reads such a file where records are not wanted
    has_text: bool = True
    is_appendable: bool = False  # so that lines which were added at its end can be read alone
    is_saved_whole: bool = False  # unlike other files of records, which may be half written

    @property
    def has_records(self) -> bool:
        return self.gives != "document"

    def read(self, file: "InputFile", *arguments: Any) -> Any:
        if self.library:
            import_extra(self.library, "files", file.name)
        return imported(self.reader)(file, *arguments)

    def is_enabled(self, options: ReaderOptions) -> bool:
        return not self.option or bool(getattr(options, self.option))

    def match_magic(self, data: bytes) -> re.Match[bytes] | None:
        return re.match(self.magic, data, re.DOTALL) if self.magic else None


_SGML_PROLOGUE = r"(?i)(?:<[^<>]*+>\s*+){0,3}?"
# Each pattern asks for more than prose about the format would start with.
_ROWS = (
    Format("text", "extract.plain:read_text"),
    Format("markdown", "extract.plain:read_markdown", ".md .markdown .mdx"),
    Format("rst", "extract.plain:read_rst", ".rst"),
    Format(
        "html",
        "extract.web_page:read_html",
        ".html .htm .xhtml",
        head=r"(?i)<!DOCTYPE html|<html[\s>]",
    ),
    Format(
        "pdf",
        "extract.pdf.pdf_reader:read_pdf",
        ".pdf",
        content="binary",
        magic=rb"%PDF-\d\.\d\s*?(?:[\r\n]\s*%[\x80-\xff]|.*?\d\s+obj\b)",
        library="pypdfium2",
    ),
    Format(
        "docx",
        "extract.docx:read_docx",
        ".docx .docm .dotx .dotm",
        content="binary",
        member="word/document.xml",
    ),
    Format(
        "pptx",
        "extract.pptx:read_pptx",
        ".pptx .pptm .ppsx .ppsm .potx .potm",
        content="binary",
        member="ppt/presentation.xml",
    ),
    Format("workbook", "extract.workbook:read_workbook", content="binary", library="openpyxl"),
    Format(
        "opendocument",
        "extract.opendocument:read_opendocument",
        ".odt .ott .odm .fodt .odp .otp .fodp .ods .ots .fods",
        content="binary",
        member="META-INF/manifest.xml",
    ),
    Format(
        "epub", "extract.epub:read_epub", ".epub", content="binary", member="META-INF/container.xml"
    ),
    Format(
        "notebook",
        "extract.notebook:read_notebook",
        ".ipynb",
        magic=rb'\{\r?\n\s*(?:"nbformat": \d|"cells": \[.*?"cell_type": "(?:code|markdown|raw)")',
    ),
    Format("rtf", "extract.rtf:read_rtf", content="mixed", magic=rb"\s*\{\\rtf\d?\s*[\\{]"),
    Format(
        "mail",
        "extract.mail:read_mail",
        ".eml .emlx .mbox .mht .mhtml",
        content="mixed",
        sniffer="extract.mail:starts_as_mail",
    ),
    Format(
        "picture",
        "pictures:read_picture",
        # The later ones cannot be decoded, but they are meant as pictures, so the user hears why.
        ".jpg .jpeg .jfif .png .webp .avif .bmp .gif .heic .heif .jxl .tif .tiff",
        content="binary",
        # The groups are named for Pillow's decoders.
        magic=rb"(?P<Jpeg>\xff\xd8\xff)|(?P<Png>\x89PNG\r\n\x1a\n)"
        rb"|(?P<WebP>RIFF.{4}WEBP(?:VP8|V?P?\Z))",
        option="images",
        description="a picture",
        parts="pictures:picture_parts",
        has_text=False,
    ),
    Format(
        "video",
        "video.video_reader:read_video",
        # As with pictures, the later ones are only named.
        ".mp4 .m4v .mov .webm .mkv .avi .flv .m2ts .mpeg .mpg .ogv .wmv",
        content="binary",
        # The groups are named for FFmpeg's demuxers. HEIC and M4A files have other brands.
        magic=rb"(?P<mov>\0\0..ftyp(?:iso[m2-9]|mp4[12]|avc1|qt  |M4V|3g[p2]|MSNV|XAVC))"
        rb"|(?P<matroska>\x1a\x45\xdf\xa3)",
        option="videos",
        description="a video",
        parts="video.indexed_video:video_parts",
        sidecars=".srt .vtt",
    ),
    Format(
        "jsonl",
        "records.json_records:read_jsonl",
        ".jsonl .ndjson",
        "records",
        head=r'\{[ \t]*"',
        runs="records.json_records:read_jsonl_runs",
        is_appendable=True,
    ),
    Format(
        "json", "records.json_records:read_json", ".json", "records", head=r'(?:\[\s*+)?\{\s*+"'
    ),
    Format("csv", "records.delimited:open_delimited", ".csv", "cells"),
    Format("tsv", "records.delimited:open_delimited", ".tsv .tab", "cells"),
    Format(
        "xlsx",
        "records.xlsx:open_sheet",
        ".xlsx .xlsm .xltx .xltm",
        "cells",
        content="binary",
        member="xl/workbook.xml",
        library="openpyxl",
        as_document="workbook",
        is_saved_whole=True,
    ),
    Format(
        "parquet",
        "records.parquet:read_parquet",
        ".parquet",
        "records",
        content="binary",
        magic=rb"PAR1\x15",
        library="pyarrow.parquet",
        description="a Parquet table",
    ),
    Format(
        "sqlite",
        "records.sqlite:read_sqlite",
        gives="records",
        content="binary",
        magic=rb"SQLite format 3\0",
        description="a SQLite database",
    ),
    Format(
        "trec",
        "records.trec:read_trec",
        gives="records",
        head=_SGML_PROLOGUE + r"<DOC(?:\s[^<>]*+)?>(?s:.{0,2000}?)<DOCNO>",
    ),
    Format(
        "topics",
        "records.trec:read_topics",
        gives="records",
        head=_SGML_PROLOGUE + r"(?:<top>|<topic\s+number)",
    ),
    Format(
        "smart", "records.smart:read_smart", gives="records", head=r"\.I[ \t]+\S+\s*\n\.[A-Z]\s"
    ),
    # These hold words but have no reader, so the user is told what to do with them.
    Format("doc", "", ".doc", description="an old Word file; save it as .docx"),
    Format("pages", "", ".pages", description="a Pages file; save it as .docx"),
    Format("ppt", "", ".ppt .pps", description="an old PowerPoint file; save it as .pptx"),
    Format("xls", "", ".xls .xlsb .numbers", description="a workbook; save it as .xlsx"),
    Format("msg", "", ".msg .pst .ost", description="Outlook's mail; save each message as .eml"),
    Format("ebook", "", ".mobi .azw3 .djvu", description="an e-book; save it as EPUB or PDF"),
    Format("archive", "", ".zip .tar .tgz .7z .rar", description="an archive; unpack it first"),
)
FORMATS = {row.name: row for row in _ROWS}
WHOLE_FORMATS = {row.name: row for row in _ROWS if not row.has_records}
TEXTLESS_FORMATS = {row.name: row for row in _ROWS if not row.has_text}
IMAGE_FORMATS = {row.name: row for row in _ROWS if row.parts}


def document_parts(format: str, file: IndexedFile, text: TextPart) -> list[Part]:
    """The parts of a stored document, its text first. This opens no file."""
    row = FORMATS[format or "text"]  # A stream's documents have no format.
    if not row.parts:
        return [text]
    parts: list[Part] = [text] if text.text else []  # A title alone is only the file's name.
    return [*parts, *imported(row.parts)(file)]


@cache
def imported(function: str) -> Any:
    return pkgutil.resolve_name(f"searchlab.ingest.{function}")
