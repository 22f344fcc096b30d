"""A hyphen at a line's end may belong to the word ("cost-effective") or not ("docu-mentation")."""

import re

from searchlab.ingest.extract.pdf.glyphs import LINE_END_HYPHEN

_OTHER_BREAK = re.compile(r"(?<=[^\W\d_])[-\u2010\u00ad] ?\n(?=\w)")
_WORD = re.compile(rf"\w++(?>[-\u2010{LINE_END_HYPHEN}]\w++)*+")
_PAGE_END = re.compile(r"(?<=[^\W\d_])[-\u2010\u00ad](\n\d+)?\Z")
_PAGE_START = re.compile(r"[^\W\d_]\S*\s*")


def mend_line_ends(pages: list[str]) -> list[str]:
    """The rest of the document decides. Where it cannot, the other spelling ends the page."""
    pages = [_OTHER_BREAK.sub(LINE_END_HYPHEN, page) for page in pages]
    for number in range(len(pages) - 1):
        end = _PAGE_END.search(pages[number], max(len(pages[number]) - 10, 0))
        if end and (start := _PAGE_START.match(pages[number + 1])) and start[0][0].islower():
            broken = pages[number][: end.start()] + LINE_END_HYPHEN + start[0].rstrip()
            pages[number] = broken + (end[1] or "")
            pages[number + 1] = pages[number + 1][start.end() :]
    words = {word.replace("\u2010", "-") for page in pages for word in _WORD.findall(page)}
    whole = {word.lower() for word in words if LINE_END_HYPHEN not in word}
    whole |= {part for word in whole for part in word.split("-")}
    verdicts = {word: _keeps_hyphen(word, whole) for word in words if LINE_END_HYPHEN in word}
    # A program either hyphenates or does not, so the clear cases give the likelier spelling.
    votes = list(verdicts.values())
    usually_keeps = votes.count(True) > votes.count(False)

    def mend(page: str) -> str:
        others: list[str] = []

        def spell(found: re.Match[str]) -> str:
            if LINE_END_HYPHEN not in (word := found[0]):
                return word
            spellings = word.replace(LINE_END_HYPHEN, ""), word.replace(LINE_END_HYPHEN, "-")
            if (keeps := verdicts[word.replace("\u2010", "-")]) is None:
                parts = spellings[1].lower().split("-")
                keeps = usually_keeps or "-" in word or whole.issuperset(parts)
                others.append(spellings[not keeps])
            return spellings[keeps]

        page = _WORD.sub(spell, page).replace(LINE_END_HYPHEN, "-")
        return f"{page}\n{' '.join(others)}" if others else page

    return [mend(page) if LINE_END_HYPHEN in page else page for page in pages]


def _keeps_hyphen(word: str, whole: set[str]) -> bool | None:
    before, _, after = word.rpartition(LINE_END_HYPHEN)
    left, right = before.rpartition("-")[2], after.partition("-")[0]
    is_compound = word.replace(LINE_END_HYPHEN, "-").lower() in whole
    is_one_word = (left + right).replace(LINE_END_HYPHEN, "").lower() in whole
    if is_compound != is_one_word:
        return is_compound
    if right[0].isdigit() or (right[0].isupper() and left[-1].islower()):
        return True
    return None
