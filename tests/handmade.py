"""Small documents, written out part by part, and the text that is read from a file."""

import io
import re
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from support import read_documents, saved

from searchlab.ingest.format_choice import choose_format
from searchlab.ingest.input_file import open_input
from searchlab.ingest.sections import outline_of, sections_of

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


def zipped(parts, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(data := io.BytesIO(), "w", method) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return data.getvalue()


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rezipped(content, changes):
    """A change is a part's new content, None to remove it, or a pattern and its replacement."""
    parts = unzipped(content)
    for name, change in changes.items():
        parts[name] = re.sub(*change, parts[name].decode()) if type(change) is tuple else change
    return zipped({name: part for name, part in parts.items() if part is not None})


def named_sections(content, name):
    """Each section of a file in a folder: what a hit calls it, and its text."""
    with open_input(saved(content, Path(tempfile.mkdtemp(dir="."), name))) as file:
        found = choose_format(file, records=False).read(file)
    return [
        (" > ".join(section.names), found.text[section.start : section.end].strip())
        for section in sections_of(found.text, outline_of(found.text, found.headings))
    ]


def opendocument(kind, body, styles="", **parts):
    """The prefixes stand for made-up namespaces, since only local names are read."""
    names = ("office", "text", "table", "draw", "presentation", "style", "svg", "dc", "xlink")
    prefixes = " ".join(f'xmlns:{name}="urn:{name}"' for name in names)
    content = (
        f"<office:document {prefixes}><office:automatic-styles>{styles}</office:automatic-styles>"
        f"<office:body><office:{kind}>{body}</office:{kind}></office:body></office:document>"
    )
    return zipped({"META-INF/manifest.xml": "<manifest/>", "content.xml": content, **parts})


def book(pages, contents="", parts=()):
    """An EPUB 3. `pages` has each page's body by its name, in reading order."""
    listed = {"nav.xhtml": f'<nav epub:type="toc" hidden=""><ol>{contents}</ol></nav>', **pages}
    items = [
        f'<item id="{name}" href="{quote(name)}" media-type="application/xhtml+xml"'
        f' properties="{"nav" * (name == "nav.xhtml")}"/>'
        for name in sorted(listed)
    ]
    spine = "".join(f'<itemref idref="{name}"/>' for name in listed)
    root = '<rootfiles><rootfile full-path="OPS/book.opf"/></rootfiles>'
    return zipped(
        {
            "META-INF/container.xml": f"<container>{root}</container>",
            "OPS/book.opf": "<package><metadata><title>Night</title></metadata>"
            f"<manifest>{''.join(items)}</manifest><spine>{spine}</spine></package>",
            **{f"OPS/{name}": f"<html><body>{body}</body></html>" for name, body in listed.items()},
            **dict(parts),
        }
    )
