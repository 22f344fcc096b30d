"""A PDF's text, page by page."""

import logging
import re
from collections import Counter
from contextlib import closing
from itertools import accumulate
from threading import Lock
from typing import Any, NamedTuple

from searchlab.errors import UnreadableError, import_extra
from searchlab.ingest.extract.extracted import Extracted, Layout
from searchlab.ingest.extract.pdf.form_values import annotation_texts
from searchlab.ingest.extract.pdf.glyphs import PageText
from searchlab.ingest.extract.pdf.hyphens import mend_line_ends
from searchlab.ingest.extract.pdf.lines import page_text
from searchlab.ingest.fields import whole_characters
from searchlab.ingest.input_file import InputFile

log = logging.getLogger(__name__)

_pdfium_in_use = Lock()  # It is not thread-safe, even for different files.
_NO_TITLES = ("untitled", "(anonymous)")  # what writers put where the author gave none
_TEX = re.compile(r"TeX|dvip")
_NOT_LETTERS = re.compile(r"[\W\d_]+")
_LONGEST_OVERLAY = 80
_LEAST_OUTLINES = 20  # Fewer shapes are rules and frames, and not letters turned into curves.


class _PdfPage(NamedTuple):
    text: str
    is_legible: bool
    overlay: str | None  # the few letters on a page that is a picture, or None for other pages


def read_pdf(file: InputFile) -> Extracted:
    pdfium = import_extra("pypdfium2", "files", file.name)
    pages, size = [], 0
    try:
        with _pdfium_in_use, closing(pdfium.PdfDocument(file.raw)) as document:
            title, *makers = map(document.get_metadata_value, ("Title", "Creator", "Producer"))
            form = _open_form(pdfium.raw, document)
            for page in document:
                with closing(page):
                    pages.append(_read_page(pdfium, page, form, any(map(_TEX.search, makers))))
                file.check_length(size := size + len(pages[-1].text))
            _warn_of_other_content(file, pdfium.raw, document)
    except (pdfium.PdfiumError, UnicodeError) as error:
        raise UnreadableError(file.name, f"it is damaged or has a password ({error})") from None
    texts = [text + "\n\n" for text in mend_line_ends([page.text for page in pages])]
    if not (text := "".join(texts).rstrip()):
        raise UnreadableError(file.name, "it holds no text; a scan needs OCR first")
    _warn_of_unread_pages(file, pages)
    title = "" if title.strip().lower() in _NO_TITLES else title.strip()
    return Extracted(title, text, Layout("page", [0, *accumulate(map(len, texts[:-1]))]))


def _open_form(api: Any, document: Any) -> Any:
    if document.get_formtype() == api.FORMTYPE_NONE:
        return None
    document.init_forms()
    return document.formenv


def _read_page(pdfium: Any, page: Any, form: Any, is_tex: bool) -> _PdfPage:
    drawn = PageText(pdfium, page.get_textpage(), is_tex)
    text = page_text(drawn)
    letters = _NOT_LETTERS.sub("", text) if len(text) <= _LONGEST_OVERLAY else None
    is_scan = letters is not None and _is_scan(pdfium.raw, page, has_text=bool(letters))
    text = "\n".join(filter(None, [text, *annotation_texts(pdfium.raw, page, form)]))
    return _PdfPage(whole_characters(text), drawn.is_legible, letters if is_scan else None)


def _is_scan(api: Any, page: Any, has_text: bool) -> bool:
    shapes = list(page.get_objects([api.FPDF_PAGEOBJ_IMAGE, api.FPDF_PAGEOBJ_PATH]))
    pictures = [shape.get_bounds() for shape in shapes if shape.type == api.FPDF_PAGEOBJ_IMAGE]
    if not has_text:
        return bool(pictures) or len(shapes) >= _LEAST_OUTLINES
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in pictures)
    return bool(2 * area > page.get_width() * page.get_height())


def _warn_of_unread_pages(file: InputFile, pages: list[_PdfPage]) -> None:
    # A scanner writes the same words on each page, but a cover's title is its text.
    overlays = Counter(page.overlay for page in pages if page.overlay is not None)
    pictures = sum(count for overlay, count in overlays.items() if not overlay or count > 1)
    if pictures:
        state = "is a picture" if pictures == 1 else "are pictures"
        log.warning(
            "%s: %d of its %d pages %s with no text, which only OCR can read.",
            *(file.name, pictures, len(pages), state),
        )
    if illegible := sum(not page.is_legible for page in pages):
        log.warning(
            "%s: on %d of its %d pages a font names no letters, so only OCR can read the words.",
            *(file.name, illegible, len(pages)),
        )


def _warn_of_other_content(file: InputFile, api: Any, document: Any) -> None:
    if document.get_formtype() == api.FORMTYPE_XFA_FULL:
        log.warning("%s: its XFA form is not read; print it to a new PDF first.", file.name)
    count = document.count_attachments()
    if names := [document.get_attachment(number).get_name() for number in range(count)]:
        log.warning("%s: the files attached to it are not read: %s.", file.name, ", ".join(names))
