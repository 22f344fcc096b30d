"""One file's documents, whatever its format."""

import hashlib
import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from searchlab.errors import UnreadableError
from searchlab.ingest import pictures
from searchlab.ingest.documents import DocumentMaker, Skipped, SourceDocument, content_id
from searchlab.ingest.extract.extracted import Layout
from searchlab.ingest.fields import MAX_DOCUMENT_CHARACTERS, BadRecordError, as_id
from searchlab.ingest.format_choice import EXTRACTORS, RECORD_READERS, choose_format
from searchlab.ingest.input_file import InputFile, NotTextError
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.records.delimited import find_layout

log = logging.getLogger(__name__)


class UnaskedPictureError(NotTextError):
    """A picture in a source that is read without `images`."""


class SourceReader:
    """Reads the files of one source."""

    def __init__(self, options: ReaderOptions, is_folder: bool) -> None:
        self.options = options
        self.maker = DocumentMaker(options)
        self._is_folder = is_folder

    def format_of(self, file: InputFile) -> str:
        options = self.options
        is_picture = pictures.decoder_of(file.magic)
        if options.images and (is_picture or file.suffix in pictures.SUFFIXES):
            return pictures.PICTURE
        if is_picture:
            raise UnaskedPictureError(
                file.name, "it is a picture, which only `index --images` reads"
            )
        name = choose_format(file, options.read_as, options.records or not self._is_folder)
        if name != "text" or options.read_as or (self._is_folder and not options.records):
            return name
        if file.is_pipe or options.text_fields or options.records:
            # It has no suffix to go by, or its owner expects fields.
            _, header = find_layout(file, self.maker.wanted)
            if header.recognised > 1 or (not self._is_folder and len(header.cells) > 1):
                is_table = header.recognised or not header.rows or options.text_fields
                name = "csv" if is_table else name
        if name == "text" and not self._is_folder and not file.head:
            return "jsonl"  # An empty source has no documents, rather than one empty one.
        if name == "text" and file.is_pipe:
            cause = "its format is not clear; name it, as in --as csv or --as text"
            raise UnreadableError(file.name, cause)
        return name

    def documents(self, file: InputFile) -> Iterator[SourceDocument]:
        """Those of a file on its own, for a caller that keeps no account of sources."""
        name = self.format_of(file)
        if name not in RECORD_READERS:
            yield self.whole(file, name, "")[0]
            return
        for own in self.records(file, name):
            if isinstance(own, Skipped):
                log.warning("Skipped %s", own.error)
            else:
                yield own

    def records(self, file: InputFile, name: str) -> Iterator[SourceDocument | Skipped]:
        records = RECORD_READERS[name](file, self.maker.wanted, self.options)
        return self.maker.documents(records, file.name)

    def whole(self, file: InputFile, name: str, key: str) -> tuple[SourceDocument, Layout | None]:
        """A file that is one document. A pipe has no `key`, and gets its id from its content."""
        facts: dict[str, object] = {"extension": file.suffix[1:]}
        title, text, layout = "", "", None
        if name == pictures.PICTURE:
            facts |= _picture_facts(file)
        else:
            title, text, layout = EXTRACTORS[name](file)
        # A file's name need not be UTF-8, and an id must.
        key = os.fsencode(key).decode(errors="backslashreplace")
        title = title or Path(key).name
        try:
            if len(title) + len(text) > MAX_DOCUMENT_CHARACTERS:
                raise BadRecordError(f"it exceeds {MAX_DOCUMENT_CHARACTERS:,} characters")
            key = as_id(self.options.id_prefix + (key or content_id(title, text)))
        except BadRecordError as error:
            raise UnreadableError(file.name, error) from None
        metadata = json.dumps(facts, separators=(",", ":"))
        return SourceDocument(key, title, text, metadata, file.name, 1), layout


def _picture_facts(file: InputFile) -> dict[str, object]:
    """With the digest among them, a picture that changes is a document that changes."""
    if file.is_pipe:
        raise UnreadableError(file.name, "an index keeps no copy of a picture, so give it a file")
    data = pictures.read_bytes(file.raw, file.name)
    _, width, height = pictures.decode(data, file.name)  # All of it, to find any damage now.
    return {"width": width, "height": height, "sha256": hashlib.sha256(data).hexdigest()}
