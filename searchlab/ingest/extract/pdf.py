"""A PDF's text, page by page."""

import re
from contextlib import closing
from threading import Lock

from searchlab.errors import UnreadableError, import_extra
from searchlab.ingest.extract.extracted import Extracted, Layout
from searchlab.ingest.fields import MAX_DOCUMENT_CHARACTERS, whole_characters
from searchlab.ingest.input_file import InputFile

# PDFium's marks for a hyphen that splits a word over two lines, and half of its line ends.
_NOT_TEXT = re.compile("[\x02\ufffe\r]")
_pdfium_in_use = Lock()  # It is not thread-safe, even for different files.


def read_pdf(file: InputFile) -> Extracted:
    pdfium = import_extra("pypdfium2", "files", file.name)
    pages, starts, size = [], [], 0
    try:
        with _pdfium_in_use, closing(pdfium.PdfDocument(file.raw.name)) as document:
            title = document.get_metadata_value("Title")
            for page in document:
                with closing(page):
                    text = whole_characters(_NOT_TEXT.sub("", page.get_textpage().get_text_range()))
                pages.append(text + "\n\n")
                starts.append(size)
                if (size := size + len(pages[-1])) > MAX_DOCUMENT_CHARACTERS:
                    cause = f"a document cannot exceed {MAX_DOCUMENT_CHARACTERS:,} characters"
                    raise UnreadableError(file.name, cause)
    except (pdfium.PdfiumError, UnicodeError) as error:
        raise UnreadableError(file.name, f"it is damaged or has a password ({error})") from None
    if not (text := "".join(pages).rstrip()):
        raise UnreadableError(file.name, "it holds no text; a scan needs OCR first")
    # What writers put where the author gave no title.
    is_stated = title.strip().lower() not in ("untitled", "(anonymous)")
    return Extracted(title.strip() * is_stated, text, Layout("page", starts))
