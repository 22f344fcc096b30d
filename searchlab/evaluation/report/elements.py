"""Build markup in which every string is text unless it was built here."""

from collections.abc import Iterable
from html import escape


class Markup(str):
    """Already escaped."""


Content = str | Iterable["Content"] | None


def tag(name: str, *children: Content, **attributes: object) -> Markup:
    """In an attribute's name, an underscore at the end is dropped, and any other is a hyphen."""
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(_spelt(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{listed}>{_joined(children)}</{name}>")


def _spelt(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else str(value)


def _joined(content: Content) -> str:
    if content is None or isinstance(content, Markup):
        return content or ""
    return escape(content) if isinstance(content, str) else "".join(map(_joined, content))
