"""The XML parts of a Word file, the links between them, and which styles hide their text."""

import posixpath
import zipfile
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

_OFF = ("0", "false", "off")


class Link(NamedTuple):
    kind: str  # such as "header"
    part: str


class Package:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        # Part names have no letter case, and some Windows tools write them with backslashes.
        self.names = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        self._links: dict[str, dict[str, Link]] = {}

    def read(self, part: str) -> bytes:
        return self._archive.read(self.names[part]) if part in self.names else b""

    def parse(self, part: str) -> Element:
        """With no namespaces in its names, since strict and transitional files differ in those."""
        if part not in self.names:
            return Element("")
        root = ElementTree.fromstring(self.read(part))
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
            if element.attrib:
                element.attrib = {key.rpartition("}")[2]: value for key, value in element.items()}
        return root

    def links(self, part: str) -> dict[str, Link]:
        """By their ids. The part "" is the package itself."""
        if part not in self._links:
            folder, name = posixpath.split(part)
            self._links[part] = {
                link.get("Id", ""): Link(
                    link.get("Type", "").rpartition("/")[2],
                    posixpath.normpath(
                        posixpath.join(folder, unquote(link.get("Target", "")).lower())
                    ).lstrip("/"),
                )
                for link in self.parse(posixpath.join(folder, "_rels", f"{name}.rels"))
            }
        return self._links[part]

    def linked(self, part: str, kind: str, usual: str) -> str:
        return next((link.part for link in self.links(part).values() if link.kind == kind), usual)


class Styles:
    def __init__(self, root: Element) -> None:
        self._styles = {style.get("styleId"): style for style in root.iter("style")}
        self._defaults = {
            style.get("type"): key
            for key, style in self._styles.items()
            if style.get("default", "0") not in _OFF
        }
        self._hides_all = bool(switch(root.find("docDefaults/rPrDefault/rPr/vanish")))
        self._known: dict[str | None, bool] = {}

    def hides(self, kind: str, reference: Element | None) -> bool:
        """Whether a paragraph, character or table style, or one that it is based on, hides text."""
        key = self._defaults.get(kind) if reference is None else reference.get("val")
        if key not in self._known:
            self._known[key] = self._look_up(key)
        return self._known[key]

    def hides_run(self, properties: Element | None, by_outer_styles: bool) -> bool:
        """A run's direct setting decides. Otherwise each style that hides toggles it."""
        if properties is None:
            return self._hides_all or by_outer_styles
        if (direct := switch(properties.find("vanish"))) is not None:
            return direct
        by_style = self.hides("character", properties.find("rStyle"))
        return self._hides_all or by_outer_styles != by_style

    def _look_up(self, key: str | None) -> bool:
        seen = set()
        while key in self._styles and key not in seen:
            seen.add(key)
            if (hidden := switch(self._styles[key].find("rPr/vanish"))) is not None:
                return hidden
            parent = self._styles[key].find("basedOn")
            key = None if parent is None else parent.get("val")
        return False


def switch(element: Element | None) -> bool | None:
    """A setting that is on, off or not given."""
    return None if element is None else element.get("val", "1") not in _OFF
