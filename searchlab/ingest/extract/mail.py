"""Mail, mailboxes and saved web archives (MHT), which are all MIME messages."""

import email
import email.policy
import logging
import re
from collections.abc import Iterator
from email.message import Message
from mimetypes import guess_extension
from typing import cast

from searchlab.analysis.terminal_codes import strip_terminal_codes
from searchlab.errors import UnreadableError
from searchlab.ingest.charsets import choose_encoding, is_narrow_text
from searchlab.ingest.extract.extracted import Extracted, Layout
from searchlab.ingest.extract.web_page import read_page
from searchlab.ingest.fields import whole_characters
from searchlab.ingest.format_choice import read_embedded
from searchlab.ingest.input_file import InputFile
from searchlab.ingest.sections import Heading

log = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 200_000_000

_SAVED_BY = ("<Saved by", '"Saved by')
_SHOWN_HEADERS = ("Subject", "From", "To", "Cc", "Bcc", "Date")
# As in "From a@b.org Mon Jan 1 09:00:00 2024". Thunderbird may write nothing after "From ".
_SEPARATOR = re.compile(rb"From (?:\S+ (?=.*\d{4}|.*:\d\d:).*\d:\d\d|\r?$)")
_SURE_SEPARATOR = re.compile(rb"From \S+ +\w{3} \w{3} +\d+ \d\d:\d\d")  # with no blank line before
_EXPUNGED = re.compile(r"[0-9a-f]{3}[89a-f]")  # Thunderbird's mark, until it compacts the mailbox
_QUOTED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)
_APPLE_LENGTH = re.compile(rb"(\d{1,9}) *\n")  # An .emlx file gives it before the message.
_SIGNATURES = ("pgp-signature", "pkcs7-signature", "x-pkcs7-signature")
_HEADERS_WITHIN = 1 << 16
_HEADER = r"[!-9;-~]++:.*+\n(?>[ \t].*+\n)*+"
_START = re.compile(
    rf"From (?:\S+ .*\d:\d\d.*+|\r?)\n{_HEADER}"
    rf"|(?=(?:{_HEADER})*?(?:From|Message-ID|Date):)(?:{_HEADER})*?(?:MIME-Version|Content-Type):",
    re.IGNORECASE,
)
_PATCHES = (".patch", ".diff")  # git writes them as mail, but their lines matter.


class _RawHeaders(email.policy.Compat32):
    """The default policy parses a header at each use, which is slow and fails on odd ones."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return _decode(value.encode(errors="surrogateescape"), "").replace("\n", "").strip()


def starts_as_mail(file: InputFile) -> bool:
    """By its bytes, since each part of a message may have another encoding."""
    head = file.first_bytes(_HEADERS_WITHIN).decode("latin-1")
    return file.suffix not in _PATCHES and bool(_START.match(head))


def read_mail(file: InputFile) -> Extracted:
    """A mailbox is one document of a section a message. A hit's line is its message's first."""
    reader = _MessageReader(file)
    texts, title, size = [], "", 0
    starts: list[int] = []
    headings: list[Heading] = []
    damaged: list[tuple[int, str]] = []
    for line, data in _split(file):
        try:
            message = email.message_from_bytes(data, policy=_RawHeaders())
            if file.suffix != ".eml" and _EXPUNGED.fullmatch(_header(message, "X-Mozilla-Status")):
                continue
            subject, text = _header(message, "Subject"), reader.message(message)
        except RecursionError:
            damaged.append((line, "its parts nest too deeply"))
            subject = text = ""
        except (TypeError, ValueError) as error:  # The library's, for a header that is malformed.
            damaged.append((line, f"it is damaged ({error})"))
            subject = text = ""
        texts.append(whole_characters(text).strip() + "\n\n")
        title = "" if starts else subject or reader.page_title
        headings.append(Heading(size, 1, subject, label=f"Message {len(texts)}"))
        headings += reader.take_headings(texts[-1], size)
        starts += [size] * (line - len(starts))
        file.check_length(size := size + len(texts[-1]))
    for line, cause in damaged:
        if len(texts) == 1:
            raise UnreadableError(file.name, cause)
        log.warning("%s: the message at line %d is not read: %s.", file.name, line, cause)
    text = "".join(texts).rstrip()
    whole = len(text)
    if title and text.startswith(f"Subject: {title}\n"):  # The title is searched already.
        text = text.partition("\n")[2].lstrip()
    cut = whole - len(text)
    headings = [found._replace(start=found.start - cut) for found in headings[len(texts) == 1 :]]
    return Extracted(title, text, Layout("line", starts), headings=headings)


def _split(file: InputFile) -> Iterator[tuple[int, bytes]]:
    """Each message, with its line. The `mailbox` module would open the file for writing."""
    message, start, is_mailbox, follows_blank = bytearray(), 1, False, True
    for number, line in enumerate(_lines(file), 1):
        separator = _SEPARATOR if follows_blank else _SURE_SEPARATOR
        if (is_mailbox or not message) and separator.match(line[:1000]):
            if message:
                yield start, bytes(message)
            message, start, is_mailbox = bytearray(), number, True
        elif message or line.strip():
            message += _QUOTED_FROM.sub(rb"\1", line) if is_mailbox else line
        if len(message) > MAX_MESSAGE_BYTES:
            raise UnreadableError(file.name, f"a message cannot exceed {MAX_MESSAGE_BYTES:,} bytes")
        follows_blank = not line.strip()
    if length := _APPLE_LENGTH.match(message):
        message = message[length.end() : length.end() + int(length[1])]
    yield start, bytes(message)


def _lines(file: InputFile) -> Iterator[bytes]:
    for line in file.byte_lines(MAX_MESSAGE_BYTES):
        if line.endswith(b"\n") or b"\r" not in line:
            yield line
        else:  # Old Mac programs end every line with CR alone.
            yield from line.replace(b"\r", b"\n").splitlines(keepends=True)


class _MessageReader:
    def __init__(self, file: InputFile) -> None:
        self._file = file
        self._size = 0
        self._is_saved_page = False
        self._pages: list[Extracted] = []
        self.page_title = ""

    def take_headings(self, text: str, start: int) -> Iterator[Heading]:
        """Those of the last message's HTML parts, below its subject. `text` is the message's."""
        pages, self._pages, end = self._pages, [], 0
        for page in pages:
            if page.headings and (found := text.find(body := page.text.lstrip(), end)) >= 0:
                end = found + len(body)
                shift = start + end - len(page.text)
                yield from (Heading(h.start + shift, h.level + 1, h.text) for h in page.headings)
                yield Heading(start + end, 2)

    def message(self, message: Message) -> str:
        # A web archive's sender is the browser that saved it.
        is_saved_page = self._is_saved_page = _header(message, "From").startswith(_SAVED_BY)
        headers = ((name, _header(message, name)) for name in _SHOWN_HEADERS if not is_saved_page)
        lines = "".join(f"{name}: {value}\n" for name, value in headers if value)
        return f"{lines}\n{self._part(message)}"

    def _part(self, part: Message) -> str:
        if not part.is_multipart():
            text = self._leaf(part)
            self._size += len(text)
            self._file.check_length(self._size)
            return text
        parts = cast(list[Message], part.get_payload()).copy()
        subtype = part.get_content_subtype()
        if part.get_content_maintype() == "message":  # Forwarded mail, or a delivery report.
            return "\n".join(map(self.message if subtype == "rfc822" else str, parts))
        if subtype == "alternative":
            # Mail programs show the last that they can, and the plain one may be a mere notice.
            texts = (self._part(form) for form in sorted(parts, key=_is_body)[::-1])
            return next((text for text in texts if text.strip()), "")
        if subtype == "related":  # A page, and the pictures and styles in it.
            parts[1:] = [found for found in parts[1:] if _is_body(found) or _is_attached(found)]
        return "\n\n".join(filter(None, (self._part(found).strip() for found in parts)))

    def _leaf(self, part: Message) -> str:
        data = cast(bytes, part.get_payload(decode=True))
        kind, name = part.get_content_type(), _decode_words(part.get_filename(""))
        is_text = part.get_content_maintype() in ("text", "multipart")  # The latter lost its parts.
        if not data.strip() or part.get_content_subtype() in _SIGNATURES:
            return ""
        if not is_text or (name and kind not in ("text/plain", "text/html")):
            if is_text and is_narrow_text(data) and (charset := part.get_content_charset()):
                data = _decode(data, charset).encode()
            file_name = name or f"attachment{guess_extension(kind) or ''}"
            return f"{name}\n{read_embedded(self._file, file_name, data)}"
        text = _decode(data, part.get_content_charset(""))
        if "\ufffd" in text and "\ufffd".encode() not in data:
            log.warning("%s: some bytes of a message do not fit its charset.", self._file.name)
        if kind == "text/html":
            # A letter has no site around it: its footer and its links are what the sender wrote.
            page = read_page(self._file.name, text, keeps_boilerplate=not self._is_saved_page)
            self._pages.append(page)
            self.page_title, text = self.page_title or page.title, page.text
        elif str(part.get_param("delsp")).lower() == "yes":  # Flowed text, cut within words.
            text = text.replace(" \n", "")
        return f"{name}\n{strip_terminal_codes(text)}".lstrip()


def _is_body(part: Message) -> bool:
    return part.is_multipart() or part.get_content_type() in ("text/plain", "text/html")


def _is_attached(part: Message) -> bool:
    return part.get_content_disposition() == "attachment"


def _header(message: Message, name: str) -> str:
    """As plain text, since the parsers of addresses and dates drop what is not well formed."""
    values = (value for key, value in message.raw_items() if key.lower() == name.lower())
    data = ", ".join(values).encode(errors="surrogateescape")
    return _decode_words(" ".join(_decode(data, message.get_content_charset("")).split()))


def _decode_words(text: str) -> str:
    """Those of RFC 2047, such as =?utf-8?q?caf=C3=A9?= for "café"."""
    if "=?" in text:
        text = email.policy.default.header_factory("Subject", text)
    return whole_characters(" ".join(text.split()))


def _decode(data: bytes, label: str) -> str:
    encoding, _ = choose_encoding(data, label)
    return data.decode(encoding or "utf-8", "replace").replace("\r\n", "\n").lstrip("\ufeff")
