"""The tags of a web page that speak to a crawler: links, <base>, canonical and robots.

The next request waits for these, so they are found without building the page's tree.
"""

import html
import re
from dataclasses import dataclass, field

from searchlab.ingest.crawl import AGENT
from searchlab.ingest.extract.page_tags import ATTRIBUTE, ATTRIBUTES

# Comments and scripts are matched only to pass over the tags in them.
_TAGS = re.compile(
    rf"<(?=[!a-fil-mst])(?:(a|area|link|meta|base|i?frame)(?=[\s/])({ATTRIBUTES})"
    r"|!--(?:-?>|.*?(?:--!?>|\Z))|(script|style|textarea)(?=[\s>]).*?(?:</\3|\Z))",
    re.ASCII | re.DOTALL | re.IGNORECASE,
)
_REFRESH = re.compile(r"""(?i)\s*(\d+)[\d.]*\s*[;,]\s*(?:url\s*=\s*)?["']?([^"']+)""")
# Unlike `html.unescape`, a browser leaves `&copy=1` and `&section=2` in a URL as they are.
_REFERENCE = re.compile(r"&#?\w+;")


@dataclass
class PageLinks:
    """The links are as the page writes them, without their fragments."""

    links: dict[str, None] = field(default_factory=dict)  # in order, and each once
    base: str = ""
    canonical: str = ""
    robots: list[str] = field(default_factory=list)


def find_links(source: str) -> PageLinks:
    found = PageLinks()
    for name, written, _ in dict.fromkeys(_TAGS.findall(source)):
        if not name:
            continue
        name = name.lower()
        attributes = {key.lower(): value for key, value in reversed(ATTRIBUTE.findall(written))}
        if name == "meta":
            _read_meta(found, attributes)
            continue
        link = _value(attributes, "src" if name.endswith("frame") else "href").partition("#")[0]
        relations = _value(attributes, "rel").lower().replace(",", " ").split()
        if not link or "nofollow" in relations:
            continue
        if name == "base":
            found.base = found.base or link
        elif name != "link" or "next" in relations or "prev" in relations:
            found.links[link] = None
        elif "canonical" in relations:
            found.canonical = found.canonical or link
    return found


def _read_meta(found: PageLinks, attributes: dict[str, str]) -> None:
    content = _value(attributes, "content")
    if _value(attributes, "name").lower() in ("robots", AGENT):
        found.robots.append(content)
    is_refresh = _value(attributes, "http-equiv").lower() == "refresh"
    if refresh := is_refresh and _REFRESH.match(content):
        found.links[link := refresh[2].partition("#")[0].strip()] = None
        if not refresh[1].strip("0"):  # This is how a static site redirects.
            found.canonical = found.canonical or link


def _value(attributes: dict[str, str], name: str) -> str:
    value = attributes.get(name, "")
    value = value[1:-1] if value[:1] in ("'", '"') and value[0] == value[-1] else value
    if "&" in value:
        value = _REFERENCE.sub(lambda found: html.unescape(found[0][:40]), value)
    return value.strip()
