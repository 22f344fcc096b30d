"""Whether a text is English, for a model that reads nothing else.

Such a model still scores German or Chinese, and its scores then reward little but shared words.
Code, names and jargon must pass, so a text in Latin letters fails only if it is prose. It must also
have another language's function words, or lack English ones and be mostly words that the model's
tokenizer does not have whole.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tokenizers import Tokenizer

# None is also common in another language, as `in`, `is`, `of`, `to` and `was` are.
_FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        "the and with that this from which what how when where why who does can not you your have "
        "has were been it its or their they there these than into about should would between",
    )
)
# These give away a short text. None is English, or common in names, as `de`, `los` and `von` are.
_OTHER_FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        "der das und ist sind wird werden nicht ein eine einen einem einer dem im zum zur für auf "
        "aus bei nach oder auch sich ich wir sie wie kann können muss müssen haben über "
        "het een niet zijn voor wordt ook naar les une est sont dans avec pas qui que sur aux "
        "cette vous nous una por para como está más pero che della sono gli questo não uma também",
    )
)
# A tokenizer for another language, or for many, has some of these whole.
_FOREIGN_WORDS = re.findall(
    r"\w+",
    "nicht werden aussi toujours porque cuando questo quando niet zijn inte ikke przez että değil "
    "dengan который الذي 没有 です 있다",
)
_WORD = re.compile(r"[^\W\d_]+")
_PROSE_WORD = re.compile(r"(?<!\S)[(\"'«„“¿¡]?([^\W\d_]+(?:['’-][^\W\d_]+)*)[)\"'»“”.,;:!?]*(?!\S)")
_NOT_LATIN = re.compile(r"[^\W\d_\x00-\u024f\u1e00-\u1eff\ufb00-\ufb06]")
_MOST_NOT_LATIN = 0.3  # of the letters
_LEAST_PROSE = 0.6  # of what stands between spaces
_LEAST_FUNCTION_WORDS = 0.04
_MOST_COMMAS = 0.6  # for each word of prose
_LEAST_KNOWN = 0.4  # of the distinct long words
_LONG = 4  # letters. Shorter words of any language are tokens, being parts of English ones.
# How many unknown words it takes to fail. A document's may be names; a query's are in no hit.
_DOCUMENT_EVIDENCE, _QUERY_EVIDENCE = 8, 2


class English:
    name = "English"

    def __init__(self, tokenizer: "Tokenizer") -> None:
        self._tokenizer = tokenizer

    @classmethod
    def of(cls, tokenizer: "Tokenizer") -> "English | None":
        """None unless the tokenizer was made for English alone."""
        english = cls(tokenizer)
        own, foreign = (
            english._count_whole([*_FUNCTION_WORDS]),
            english._count_whole(_FOREIGN_WORDS),
        )
        return english if 2 * own > len(_FUNCTION_WORDS) and not foreign else None

    def has_document(self, text: str) -> bool:
        return self._has(text, "", _DOCUMENT_EVIDENCE)

    def has_query(self, text: str, hits: str) -> bool:
        """`hits` is English text that was found for it. Any word of that counts as English."""
        return self._has(text, hits, _QUERY_EVIDENCE)

    def _has(self, text: str, context: str, evidence: int) -> bool:
        letters = sum(map(len, _WORD.findall(text)))
        if len(_NOT_LATIN.findall(text)) > max(_MOST_NOT_LATIN * letters, 1):
            return False
        prose = _PROSE_WORD.findall(text.lower())
        if len(prose) < _LEAST_PROSE * len(text.split()):
            return True
        words = _WORD.findall(" ".join(prose))
        english = sum(word in _FUNCTION_WORDS for word in words)
        others = [word for word in words if word in _OTHER_FUNCTION_WORDS]
        if len(others) > english and len({*others}.difference(_WORD.findall(context.lower()))) > 1:
            return False
        is_list = text.count(",") > _MOST_COMMAS * len(words)
        if is_list or english >= _LEAST_FUNCTION_WORDS * len(words):
            return True
        long = {word for word in words if len(word) >= _LONG or not word.isascii()}
        new = long.difference(_WORD.findall(context.lower()))
        # The tokenizer may drop accents, and so take `général` for its own.
        unknown = len(new) - self._count_whole([word for word in new if word.isascii()])
        return unknown < evidence or len(long) - unknown >= _LEAST_KNOWN * len(long)

    def _count_whole(self, words: Sequence[str]) -> int:
        """Some tokenizers have a word only with the space before it."""
        encoded = (self._tokenizer.encode(f" {word}", add_special_tokens=False) for word in words)
        return sum(
            len(ids := encoding.ids) == 1 and bool(self._tokenizer.decode(ids).strip())
            for encoding in encoded
        )
