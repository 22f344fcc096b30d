"""Small PDF and Word files, written out part by part, and the text that is read from a file."""

import io
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

from support import read_documents, saved

_OFFICE = "http://schemas.openxmlformats.org"
_PREFIXES = {
    "w": f"{_OFFICE}/wordprocessingml/2006/main",
    "r": f"{_OFFICE}/officeDocument/2006/relationships",
    "m": f"{_OFFICE}/officeDocument/2006/math",
    "mc": f"{_OFFICE}/markup-compatibility/2006",
    "a": f"{_OFFICE}/drawingml/2006/main",
    "c": f"{_OFFICE}/drawingml/2006/chart",
    "dgm": f"{_OFFICE}/drawingml/2006/diagram",
    "wp": f"{_OFFICE}/drawingml/2006/wordprocessingDrawing",
    "v": "urn:schemas-microsoft-com:vml",
    "o": "urn:schemas-microsoft-com:office:office",
}
HELVETICA = "/Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding"


class Extracted(NamedTuple):
    title: str
    text: str


def extracted(content, name):
    """What an index holds of a file in a folder."""
    file = saved(content, Path(tempfile.mkdtemp(dir="."), name))
    [(_, title, text, _)] = read_documents(file.parent)
    return Extracted(title, text)


def word_xml(root, content):
    prefixes = " ".join(f'xmlns:{prefix}="{address}"' for prefix, address in _PREFIXES.items())
    return f"<{root} {prefixes}>{content}</{root}>"


def word_file(body, **parts):
    """Each part is (its kind, its name, its content), under the id that links to it."""
    links = "".join(
        f'<Relationship Id="{key}" Type="{_PREFIXES["r"]}/{kind}" Target="{name}"/>'
        for key, (kind, name, _) in parts.items()
    )
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("word/document.xml", word_xml("w:document", f"<w:body>{body}</w:body>"))
        archive.writestr("word/_rels/document.xml.rels", f"<Relationships>{links}</Relationships>")
        for _, name, content in parts.values():
            archive.writestr(name[1:] if name.startswith("/") else f"word/{name}", content)
    return data.getvalue()


def pdf_stream(content, entries=""):
    return f"<<{entries}/Length {len(content)}>>stream\n{content}\nendstream"


def pdf_file(*pages, font=HELVETICA, objects=(), catalog="", page="", trailer=""):
    """`objects` are numbered from 4. PDF readers rebuild the missing table of offsets."""
    first = 4 + len(objects)
    kids = " ".join(f"{first + 2 * number} 0 R" for number in range(len(pages)))
    parts = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        f"<<{font}>>",
        *objects,
    ]
    for content in pages:
        entries = f"/Resources<</Font<</F 3 0 R>>>>/Contents {len(parts) + 2} 0 R{page}"
        parts += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]{entries}>>",
            pdf_stream(content),
        ]
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(parts, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R{trailer}>>\n%%EOF".encode("latin-1")
