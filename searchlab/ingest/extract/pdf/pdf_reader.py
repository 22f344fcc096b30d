"""A PDF's text, page by page."""

import ctypes
import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import accumulate
from threading import Lock
from typing import Any, NamedTuple

import pypdfium2 as pdfium  # type: ignore[import-untyped]
import pypdfium2.raw as api  # type: ignore[import-untyped]

from searchlab.errors import UnreadableError
from searchlab.ingest.extract.extracted import Extracted, Layout
from searchlab.ingest.extract.pdf.bookmarks import pdf_headings, read_bookmarks
from searchlab.ingest.extract.pdf.glyphs import PageText
from searchlab.ingest.extract.pdf.hyphens import mend_line_ends
from searchlab.ingest.extract.pdf.lines import page_text
from searchlab.ingest.extract.pdf.strings import pdfium_string
from searchlab.ingest.fields import whole_characters
from searchlab.ingest.input_file import InputFile

log = logging.getLogger(__name__)

_pdfium_in_use = Lock()  # It is not thread-safe, even for different files.
_NO_TITLES = ("untitled", "(anonymous)")  # what writers put where the author gave none
_TEX = re.compile(r"TeX|dvip")
_NOT_LETTERS = re.compile(r"[\W\d_]+")
_UNSEEN_FLAGS = api.FPDF_ANNOT_FLAG_HIDDEN | api.FPDF_ANNOT_FLAG_NOVIEW
_LONGEST_OVERLAY = 80
_LEAST_OUTLINES = 20  # Fewer shapes are rules and frames, and not letters turned into curves.


class _PdfPage(NamedTuple):
    text: str
    is_legible: bool
    overlay: str | None  # the few letters on a page that is a picture, or None for other pages


def read_pdf(file: InputFile) -> Extracted:
    pages, size = [], 0
    try:
        with _pdfium_in_use, closing(pdfium.PdfDocument(file.raw)) as document:
            title, *makers = map(document.get_metadata_value, ("Title", "Creator", "Producer"))
            is_tex = any(map(_TEX.search, makers))
            document.init_forms()
            for page in document:
                with closing(page):
                    pages.append(_read_page(page, document.formenv, is_tex))
                file.check_length(size := size + len(pages[-1].text))
            bookmarks = list(read_bookmarks(document))
            _warn_of_other_content(file, document)
    except (pdfium.PdfiumError, UnicodeError) as error:
        raise UnreadableError(file.name, f"it is damaged or has a password ({error})") from None
    texts = [text + "\n\n" for text in mend_line_ends([page.text for page in pages])]
    if not (text := "".join(texts).rstrip()):
        raise UnreadableError(file.name, "it holds no text; a scan needs OCR first")
    _warn_of_unread_pages(file, pages)
    title = "" if title.strip().lower() in _NO_TITLES else title.strip()
    layout = Layout("page", [0, *accumulate(map(len, texts[:-1]))])
    return Extracted(title, text, layout, headings=list(pdf_headings(texts, bookmarks)))


def _read_page(page: Any, form: Any, is_tex: bool) -> _PdfPage:
    drawn = PageText(page.get_textpage(), is_tex)
    text = page_text(drawn)
    letters = _NOT_LETTERS.sub("", text) if len(text) <= _LONGEST_OVERLAY else None
    is_scan = letters is not None and _is_scan(page, has_text=bool(letters))
    text = "\n".join(filter(None, [text, *_annotation_texts(page, form)]))
    return _PdfPage(whole_characters(text), drawn.is_legible, letters if is_scan else None)


def _is_scan(page: Any, has_text: bool) -> bool:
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


def _warn_of_other_content(file: InputFile, document: Any) -> None:
    if document.get_formtype() == api.FORMTYPE_XFA_FULL:
        log.warning("%s: its XFA form is not read; print it to a new PDF first.", file.name)
    count = document.count_attachments()
    if names := [document.get_attachment(number).get_name() for number in range(count)]:
        log.warning("%s: the files attached to it are not read: %s.", file.name, ", ".join(names))


def _annotation_texts(page: Any, form: Any) -> Iterator[str]:
    """What is typed on a page and not drawn in it: the values of a form's fields, and comments."""
    for number in range(api.FPDFPage_GetAnnotCount(page)):
        if not (annotation := api.FPDFPage_GetAnnot(page, number)):
            continue
        try:
            kind = api.FPDFAnnot_GetSubtype(annotation)
            flags = api.FPDFAnnot_GetFlags(annotation)
            if flags & _UNSEEN_FLAGS or kind in (api.FPDF_ANNOT_LINK, api.FPDF_ANNOT_POPUP):
                continue
            if kind == api.FPDF_ANNOT_WIDGET:
                text = _field_value(form, annotation)
            else:
                text = pdfium_string(api.FPDFAnnot_GetStringValue, annotation, b"Contents")
        finally:
            api.FPDFPage_CloseAnnot(annotation)
        if text.strip():
            yield "\n".join(text.strip().splitlines())


def _field_value(form: Any, widget: Any) -> str:
    kind = api.FPDFAnnot_GetFormFieldType(form, widget) if form else -1
    if kind == -1:  # Tools that merge files keep the widgets and lose the list of fields.
        is_typed = pdfium_string(api.FPDFAnnot_GetStringValue, widget, b"FT") in ("Tx", "Ch")
        flags = ctypes.c_float()
        api.FPDFAnnot_GetNumberValue(widget, b"Ff", flags)
        is_shown = is_typed and not int(flags.value) & api.FPDF_FORMFLAG_TEXT_PASSWORD
        return pdfium_string(api.FPDFAnnot_GetStringValue, widget, b"V") if is_shown else ""
    if kind in (api.FPDF_FORMFIELD_COMBOBOX, api.FPDF_FORMFIELD_LISTBOX):
        # The value of a choice may be a code, and its label is what the page shows.
        labels = [
            pdfium_string(api.FPDFAnnot_GetOptionLabel, form, widget, option)
            for option in range(api.FPDFAnnot_GetOptionCount(form, widget))
            if api.FPDFAnnot_IsOptionSelected(form, widget, option)
        ]
        if labels:
            return "\n".join(labels)
    elif (
        kind != api.FPDF_FORMFIELD_TEXTFIELD
        or api.FPDFAnnot_GetFormFieldFlags(form, widget) & api.FPDF_FORMFLAG_TEXT_PASSWORD
    ):
        return ""
    return pdfium_string(api.FPDFAnnot_GetFormFieldValue, form, widget)
