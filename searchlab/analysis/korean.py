"""Nouns of one syllable, which the pairs of a Korean word would glue to their particles."""

import re

import numpy as np

from searchlab.analysis.strings import intern
from searchlab.arrays import Bytes, Longs

_SYLLABLE_BYTES = 3
_FIRST_SYLLABLE, _FINALS, _RIEUL = ord("가"), 28, 8

# Some particles have one form after a vowel and another after a consonant. That tells 책과, "and a
# book", from 사과, "an apple".
_ANYWHERE = (
    "에서|에게|에|께서|께|한테|의|도|만큼|만|까지|부터|보다|처럼|마다|조차|밖에|뿐|입니다|인데"
)
_FOLLOWING = f"(?:{_ANYWHERE}|는|은|이|을|으로|이다)?"
_AFTER_VOWEL = "가|는|를|와|랑|나|라도|라고|라는|란|로서|로써|로|예요|였다"
_AFTER_CONSONANT = "은|을|과|이(?:랑|나|라도|라고|라는|란|다|에요|었다|고|며|면|야|지만|니까|라서)?"
_BY_MEANS = "로서|로써|로"
_PARTICLES = {
    final: f"(?:{_ANYWHERE}|{particles}){_FOLLOWING}|들(?:{plural})?{_FOLLOWING}"
    for plural in [f"{_ANYWHERE}|{_AFTER_CONSONANT}|{_BY_MEANS}"]
    for final, particles in (
        (0, _AFTER_VOWEL),
        (_RIEUL, f"{_AFTER_CONSONANT}|{_BY_MEANS}"),
        (None, f"{_AFTER_CONSONANT}|으(?:{_BY_MEANS})"),
    )
}
# Common words that only look like a noun and a particle.
_LOOKALIKES = frozenset(
    """결과 경과 성과 학과 통과 정도 시도 제도 속도 온도 태도 의도 지도 용도 수도 인도 보도 각도
    강도 철도 포도 복도 회의 정의 주의 강의 동의 합의 논의 문의 협의 편의 거의 도로 서로 바로 주로
    새로 종이 길이 높이 깊이 놀이 같이 많이 없이 휴가 추가 허가 화가 하나 미만 불만 다만 아들
    하는 되는 또는 함께""".split()  # noqa: SIM905
)


def has_hangul(text: bytes) -> bool:
    """Whether some character of this UTF-8 starts with a byte that a syllable could."""
    return any(lead in text for lead in b"\xea\xeb\xec\xed")


def with_nouns(text: Bytes, starts: Longs, ends: Longs, as_phrase: bool) -> tuple[Longs, Longs]:
    """Put one more word before the pairs of each Korean word: its noun, or else an empty one.

    So a word takes the same places whatever follows it, and a phrase, in which all are empty,
    matches however its last word goes on.
    """
    lead = text[starts].astype(np.int32) << 8 | text[starts + 1]
    is_hangul = (lead >= 0xEAB0) & (lead <= 0xED9E)  # UTF-8 of U+AC00 to U+D7BF
    pairs = np.flatnonzero(is_hangul & (ends - starts == 2 * _SYLLABLE_BYTES))
    if not len(pairs):
        return starts, ends
    breaks = starts[pairs[1:]] >= ends[pairs[:-1]]
    first, last = pairs[np.append(True, breaks)], pairs[np.append(breaks, True)]
    numbers, words = intern(text, starts[first], ends[last])
    has_noun = np.array([not as_phrase and _has_noun(word) for word in words.strings.decode()])
    noun_ends = starts[first] + _SYLLABLE_BYTES * has_noun[numbers]
    return np.insert(starts, first, starts[first]), np.insert(ends, first, noun_ends)


def _has_noun(word: str) -> bool:
    final = (ord(word[0]) - _FIRST_SYLLABLE) % _FINALS
    particles = _PARTICLES.get(final, _PARTICLES[None])
    return word[:2] not in _LOOKALIKES and bool(re.fullmatch(particles, word[1:]))
