"""Users' text as ASCII that pdflatex sets in any font encoding, with no package."""

import re
import unicodedata

from searchlab.messages import printable

_TEXT_SYMBOLS = r"""\ textbackslash  ^ textasciicircum  ~ textasciitilde  | textbar  < textless
    > textgreater  – textendash  — textemdash  … dots  ‘ textquoteleft  ’ textquoteright
    “ textquotedblleft  ” textquotedblright  ß ss  æ ae  Æ AE  œ oe  Œ OE  ø o  Ø O
    ł l  Ł L  ı i"""
_MATH_SYMBOLS = """α alpha  β beta  γ gamma  δ delta  ε varepsilon  ζ zeta  η eta  θ theta  ι iota
    κ kappa  λ lambda  μ mu  ν nu  ξ xi  π pi  ρ rho  σ sigma  τ tau  υ upsilon  φ varphi  χ chi
    ψ psi  ω omega  Γ Gamma  Δ Delta  Θ Theta  Λ Lambda  Ξ Xi  Π Pi  Σ Sigma  Φ Phi  Ψ Psi  Ω Omega
    × times  → rightarrow  ± pm"""
_SYMBOL = re.compile(r"(\S) (\w+)")
_COMMANDS = {
    **{mark: f"\\{mark}" for mark in "#%&_{}"},
    **{mark: f"\\{name}{{}}" for mark, name in _SYMBOL.findall(_TEXT_SYMBOLS)},
    **{mark: f"$\\{name}$" for mark, name in _SYMBOL.findall(_MATH_SYMBOLS)},
    # The default roman font has no straight quote, and \$ would bring in a bitmap font.
    **{mark: f"\\texttt{{\\char{ord(mark)}}}" for mark in '"$'},
    # At the start of a row, these would be options of the command before it.
    **{mark: f"{{{mark}}}" for mark in "[*"},
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)
_LIGATURE = re.compile(r"(?<=([-',]))(?=\1)|(?<=[`!?])(?=`)")
# A piece of a long word, which ends with a mark if it can.
_PIECE = re.compile(r"[!-~]{1,11}?[-/:,(=_\\]|[!-~]{1,6}|.")
_LONG_WORD = 7  # ems, between hyphens


def latex_text(text: str) -> str:
    """A character that pdflatex lacks is shown by its number, as <U+732B>."""
    escaped = (_character(mark) or latex_text(_number(mark)) for mark in _tidy(text))
    return _LIGATURE.sub("{}", "".join(escaped))


def breakable_text(text: str) -> str:
    """For a paragraph: a long word, such as a path, may also break across lines."""
    return " ".join(
        r"\allowbreak{}".join(map(latex_text, _PIECE.findall(word)))
        if max(map(text_width, word.split("-"))) > _LONG_WORD
        else latex_text(word)
        for word in _tidy(text).split()
    )


def missing_characters(text: str) -> list[str]:
    return [mark for mark in _tidy(text) if not _character(mark)]


def text_width(text: str) -> float:
    """In ems of Computer Modern, and never too little."""
    return sum(
        _width(mark) if _character(mark) else text_width(_number(mark)) for mark in _tidy(text)
    )


def _tidy(text: str) -> str:
    return re.sub(r"\s", " ", unicodedata.normalize("NFC", printable(text)))


def _number(mark: str) -> str:
    return f"<U+{ord(mark):04X}>"


def _character(mark: str) -> str | None:
    if mark in _COMMANDS or mark.isascii():
        return _COMMANDS.get(mark, mark)
    letter, *accents = list(unicodedata.normalize("NFD", mark))
    if not (letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS):
        return None
    return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"


def _width(mark: str) -> float:
    if mark in " !'(),-./:;[]fijlrst|":
        return 0.5 if mark == "/" else 0.4
    if mark.isdigit():
        return 0.5
    if mark.isascii() and mark not in "mMW#%&":
        return 0.56 if mark.islower() and mark != "w" else 0.79
    return 1.2 if mark == "…" else 1.03
