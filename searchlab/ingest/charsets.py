"""Which encoding some bytes are in. UTF-8 and declarations are believed; chardet does the rest."""

import codecs
import re
from typing import BinaryIO

import webencodings

FEW_BAD_BYTES = 10
HEAD_BYTES = 8192

_PIECE_BYTES = 1 << 16
_CONTROL = re.compile(rb"[\0-\6\x10-\x19\x1c-\x1f]")  # of UTF-16 or binary data, and no terminal
_STRAY_CONTROLS = 0.04  # Of random bytes, twice this share are such.
_JAPANESE_SHIFT = b"\x1b$B"  # ISO-2022-JP has seven bits, so it is valid UTF-8 too.
_DECLARATION = re.compile(
    rb"<!--.*?(?:-->|\Z)|<(?:meta|\?xml)\s[^<>]*?\b(?:charset|encoding)\s*=\s*[\"']?\s*([\w:.-]+)",
    re.IGNORECASE | re.DOTALL,
)
# No declaration that can be read as ASCII is true if it names these.
_IMPOSSIBLE = ("utf-16le", "utf-16be", "replacement", "x-user-defined")
# chardet takes a first word like "BMW" for a file signature, and terminal codes for binary data.
_MISLEADING = re.compile(rb"\A[%\w]{2}(?![^\0]{0,8192}+\0)|\x1b[\[\]\\]|[\x07\x08]")


def choose_encoding(data: bytes, label: str = "") -> tuple[str | None, bool]:
    """None for binary data; and whether it is a guess. `label` is a mail part's charset."""
    if is_narrow := is_narrow_text(data):
        bad = _count_bad(data, "utf-8")
        is_shifted = _JAPANESE_SHIFT in data
        # Editors save a page as UTF-8 and leave its old declaration, so valid UTF-8 comes first.
        if data.startswith(codecs.BOM_UTF8) or not (bad or is_shifted):
            return "utf-8", False
        declared = _declared(data, label)
        if declared and declared != "utf-8" and fits(data, declared):
            return declared, False
        if 0 < bad <= _count_good(data, bad):
            return "utf-8", False

    import chardet  # Searching reads no file, and is spared this.

    encoding = chardet.detect(
        _MISLEADING.sub(lambda found: b" " * len(found[0]), data),
        max_bytes=len(data),
        prefer_superset=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=("utf-16-le", "utf-16-be") if is_narrow else None,
    )["encoding"]
    if encoding == "ascii":
        return "utf-8", False
    return encoding, encoding is not None and not encoding.lower().startswith("utf")


def is_plain_utf_8(file: BinaryIO, size: int) -> bool:
    """Whether its first `size` bytes leave no doubt. It holds few of them in memory at a time."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    for start in range(0, size, _PIECE_BYTES):
        piece = file.read(min(_PIECE_BYTES, size - start))
        try:
            decoder.decode(piece, final=not piece)
        except UnicodeDecodeError:
            return False
        if not piece or _JAPANESE_SHIFT[:1] in piece:
            return not piece
    return True


def is_narrow_text(data: bytes) -> bool:
    """Whether it is neither binary nor UTF-16. Exports leave a NUL or two in text."""
    head = data[:HEAD_BYTES]
    has_wide_mark = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return not has_wide_mark and len(_CONTROL.findall(head)) <= _STRAY_CONTROLS * len(head)


def fits(data: bytes, encoding: str) -> bool:
    """Whether the bytes that do not decode are strays, and no sign of another encoding."""
    bad = _count_bad(data, encoding)
    is_utf_8 = codecs.lookup(encoding).name.startswith("utf-8")
    return bad <= FEW_BAD_BYTES or (is_utf_8 and bad <= _count_good(data, bad))


def _declared(data: bytes, label: str) -> str | None:
    end = len(data) if data[:HEAD_BYTES].lstrip().startswith(b"<") else HEAD_BYTES
    labels = (found[1].decode() for found in _DECLARATION.finditer(data, 0, end) if found[1])
    for encoding in map(webencodings.lookup, [label, *labels]):
        if encoding and encoding.name not in _IMPOSSIBLE:
            # Browsers read GBK as its superset.
            return "gb18030" if encoding.name == "gbk" else str(encoding.codec_info.name)
    return None


def _count_bad(data: bytes, encoding: str) -> int:
    written = data.count("\ufffd".encode()) if not data.isascii() else 0
    return max(data.decode(encoding, "replace").count("\ufffd") - written, 0)


def _count_good(data: bytes, bad: int) -> int:
    """The UTF-8 characters past ASCII. Text in another encoding has few, and by chance."""
    return len(data.decode("utf-8", "replace")) - len(data.decode("ascii", "ignore")) - bad
