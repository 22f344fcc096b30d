"""The text of DrawingML, in which all Office files keep shapes, charts and SmartArt."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

_WITH_TEXT = ("t", "chart", "relIds", "oleObj")


def drawing_text(root: Element) -> str:
    """The paragraphs of a diagram, chart or drawing, and the names of series and categories."""
    paragraphs = map(paragraph_text, root.iter("p"))
    paths = (".//tx//v", ".//cat//v", ".//strDim//pt")
    labels = (label.text or "" for path in paths for label in root.iterfind(path))
    return "\n".join(filter(None, dict.fromkeys([*paragraphs, *labels])))


def paragraph_text(paragraph: Element) -> str:
    """Runs are joined, since a spelling mark or a change of font may cut a word in two."""
    return "".join(_pieces(paragraph)).strip()


def one_alternative(alternatives: Element) -> list[Element]:
    """An `AlternateContent` holds the same thing for newer and for older programs."""
    return [max(alternatives, key=_has_text)] if len(alternatives) else []


def _pieces(element: Element) -> Iterator[str]:
    for child in one_alternative(element) if element.tag == "AlternateContent" else element:
        if child.tag == "t":
            yield child.text or ""
        elif child.tag in ("br", "oMath"):
            yield from (" ", *_pieces(child))
        elif child.get("type") != "slidenum":
            yield from _pieces(child)


def _has_text(element: Element) -> bool:
    return any(found.tag in _WITH_TEXT for found in element.iter())
