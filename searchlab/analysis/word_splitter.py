"""Find the words in texts, as spans of their UTF-8."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from searchlab.analysis.characters import (
    APOSTROPHE,
    KINDS,
    SEPARATOR,
    UNCLASSIFIED,
    WORD,
    classify,
    decode_point,
)
from searchlab.analysis.encoded_texts import EncodedTexts
from searchlab.analysis.hidden import Visible, visible
from searchlab.analysis.korean import has_hangul, with_nouns
from searchlab.analysis.strings import copy_bytes
from searchlab.arrays import Bytes, Ints, Longs, Out, offsets_of
from searchlab.kernels import kernel, subroutine

_ESCAPE = "\x1b"
_PLUS, _SHARP, _LETTER_S = map(ord, "+#s")
_CAPITAL_A, _CAPITAL_Z, _TO_LOWER_CASE = ord("A"), ord("Z"), ord("a") - ord("A")
# For each byte: 1 if it is an ASCII letter or digit, 0 if it only ends a word, or else this.
_NEEDS_RULES = 2
_ROLES = np.array([chr(byte).isalnum() for byte in range(256)], np.uint8)
_ROLES[[*b"'+#", *range(128, 256)]] = _NEEDS_RULES
_NARROW_KANA = re.compile("[\uff66-\uff9f]+")


class Words(NamedTuple):
    """The words of several texts, end to end."""

    text: Bytes  # the texts, each followed by NUL: composed, and with their ASCII in lower case
    starts: Longs  # each word's bytes in `text`
    ends: Longs
    offsets: Longs  # text i has the words offsets[i]:offsets[i + 1]
    shown: Visible | None  # if `text` lacks something hidden, the way back to places in the whole
    whole: bytes  # as `text`, but with its case and what is hidden
    edges: Longs  # where in the whole each text starts, and the last one ends


def locate_words(texts: Sequence[str], version: int, as_phrase: bool = False) -> Words:
    """A phrase's words may go on in a document, so none is taken for a Korean noun and particle."""
    if all(map(str.isascii, texts)) and _ESCAPE not in (joined := "\0".join([*texts, ""])):
        return _ascii_words(joined.encode(), tuple(map(len, texts)), version)
    # Latin-1 has a character for each byte. ASCII needs no change, so most texts are not copied.
    encoded = [*texts, ""]
    others = [place for place, text in enumerate(texts) if not text.isascii()]
    for place in others:
        encoded[place] = compose(texts[place]).encode(errors="replace").decode("latin-1")
    whole = "\0".join(encoded).encode("latin-1")
    edges = offsets_of(np.fromiter(map(len, encoded), np.int64, len(texts)) + 1)
    beyond_ascii = [(edges.item(place), edges.item(place + 1)) for place in others]
    return _words_in(whole, edges, beyond_ascii, version, as_phrase)


def locate_encoded_words(texts: EncodedTexts, version: int) -> Words:
    """As `locate_words`. Nearly all text is composed already, and is split as it stands."""
    beyond_ascii = texts.beyond_ascii()
    foreign = (texts.data[start:end].decode() for start, end in beyond_ascii)
    if any(compose(text) != text for text in foreign):
        return locate_words(texts.decode(), version)
    return _words_in(texts.data, texts.offsets, beyond_ascii, version, as_phrase=False)


def _words_in(
    whole: bytes, edges: Longs, beyond_ascii: list[tuple[int, int]], version: int, as_phrase: bool
) -> Words:
    shown = visible(whole, beyond_ascii) if version > 1 else None
    if foreign := b"".join([whole[start:end] for start, end in beyond_ascii]):
        points = np.empty(len(foreign) // 2, np.int32)
        classify(set(points[: _unclassified(foreign, KINDS[version], points)].tolist()), version)
    text = np.frombuffer(bytearray(shown.text if shown else whole), np.uint8)
    # A word and its separator take two bytes at least, and a gram's first character three.
    starts, ends = np.empty(len(text) // 2 + 1, np.int64), np.empty(len(text) // 2 + 1, np.int64)
    count = _split(text, KINDS[version], starts, ends)
    starts, ends = starts[:count], ends[:count]
    if version > 1 and foreign and has_hangul(foreign):
        starts, ends = with_nouns(text, starts, ends, as_phrase)
    offsets = (shown.starts_in_whole(starts) if shown else starts).searchsorted(edges)
    return Words(text, starts, ends, offsets, shown, whole, edges)


def _ascii_words(whole: bytes, sizes: tuple[int, ...], version: int) -> Words:
    """With nothing to compose or hide, one kernel does it all."""
    text, most = np.empty(len(whole), np.uint8), len(whole) // 2 + 1
    starts, ends = np.empty(most, np.int64), np.empty(most, np.int64)
    offsets, edges = np.empty(len(sizes) + 1, np.int64), np.empty(len(sizes) + 1, np.int64)
    count = _split_each(whole, sizes, KINDS[version], text, starts, ends, offsets, edges)
    return Words(text, starts[:count], ends[:count], offsets, None, whole, edges)


def compose(text: str) -> str:
    """Join a letter and its accent, or a syllable's parts, so that no gram separates them."""
    if text.isascii():
        return text
    text = _NARROW_KANA.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    return unicodedata.normalize("NFC", text)


@kernel
def _unclassified(text: bytes, kinds: Bytes, points: Out[Ints]) -> int:
    count = 0
    for place in range(len(text)):
        if text[place] >= 0xC0:  # The first byte of a character beyond ASCII.
            points[count] = decode_point(text, place)[0]
            count += kinds[points[count]] == UNCLASSIFIED
    return count


@kernel
def _split_each(
    whole: bytes,
    sizes: tuple[int, ...],
    kinds: Bytes,
    text: Out[Bytes],
    starts: Out[Longs],
    ends: Out[Longs],
    offsets: Out[Longs],
    edges: Out[Longs],
) -> int:
    copy_bytes(whole, 0, len(whole), text, 0)
    count = _split(text, kinds, starts, ends)
    offsets[0] = edges[0] = 0
    for place in range(len(sizes)):
        edges[place + 1] = edges[place] + sizes[place] + 1
        offsets[place + 1] = np.searchsorted(starts[:count], edges[place + 1])
    return count


@kernel
def _split(text: Out[Bytes], kinds: Bytes, starts: Out[Longs], ends: Out[Longs]) -> int:
    """Put the text's ASCII in lower case, and find its words. Returns their number."""
    for place in range(len(text)):
        text[place] += _TO_LOWER_CASE * ((text[place] >= _CAPITAL_A) & (text[place] <= _CAPITAL_Z))
    count = start = 0
    while True:
        start, count = _plain_words(text, start, starts, ends, count)
        if start == len(text):
            return count
        point, end = decode_point(text, start)
        kind = kinds[point]
        if kind >= SEPARATOR:
            start = end
            continue
        characters = 1
        point, after = decode_point(text, end)
        while kinds[point] == kind and (kind == WORD or characters < kind):
            end, characters = after, characters + 1
            point, after = decode_point(text, end)
        if end - start == 1 and kind == WORD and text[start] > ord("9"):
            end += _language_suffix(text, end)
        starts[count], ends[count] = start, end
        count += 1
        if kind != WORD and kinds[point] == kind:  # The run goes on: slide the gram by one.
            start = decode_point(text, start)[1]
        elif kinds[point] == APOSTROPHE and _is_lone_s(text, after, kinds):
            start = after + 1
        else:
            start = end


@subroutine
def _plain_words(
    text: Bytes, start: int, starts: Longs, ends: Longs, count: int
) -> tuple[int, int]:
    """Take words until one may need a rule. Returns where that starts, and the new count.

    A branch at each word's end would be guessed wrongly, so every byte is written down as an end,
    and the count moves on only if it is one.
    """
    was_in_word = 0
    for place in range(start, len(text)):
        start = start if was_in_word else place
        is_in_word = int(np.int64(_ROLES[text[np.uint64(place)]]))
        if is_in_word == _NEEDS_RULES:
            return start, count
        starts[np.uint64(count)], ends[np.uint64(count)] = start, place
        count += was_in_word > is_in_word
        was_in_word = is_in_word
    return len(text), count


@subroutine
def _language_suffix(text: Bytes, place: int) -> int:
    """The size of the `++` or `#` that sets C++ and C# apart from vitamin C."""
    return 2 if text[place] == _PLUS and text[place + 1] == _PLUS else int(text[place] == _SHARP)


@subroutine
def _is_lone_s(text: Bytes, place: int, kinds: Bytes) -> bool:
    """A possessive's `s` is no word."""
    return bool(text[place] == _LETTER_S and kinds[decode_point(text, place + 1)[0]] != WORD)
