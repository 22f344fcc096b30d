"""What a spreadsheet shows for a number or a time under its format code, in English notation.

openpyxl gives the code and does not apply it. ECMA-376, part 1, 18.8.31 defines the codes.
"""

import math
import operator
import re
from datetime import time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import NamedTuple

_TOKEN = re.compile(
    r'"[^"]*"|[\\_*].|\[[^\]]*\]|(?i:general|am/pm|a/p|h+|m+|s+)|[eE][-+]|.', re.DOTALL
)
_CONDITION = re.compile(r"\[(<>|[<>]=?|=) *(-?[0-9]+(?:\.[0-9]+)?)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_PADDING = {"0": "0", "#": "", "?": ""}
_ROUNDING = Context(prec=700, rounding=ROUND_HALF_UP)
_SECONDS = {"h": 3600, "m": 60, "s": 1}


class _Section(NamedTuple):
    tokens: tuple[str, ...]
    condition: tuple[str, float] | None


def general(number: float) -> str:
    """Excel keeps 15 digits, which hides the noise of 0.1 + 0.2. A narrow column shows fewer."""
    if isinstance(number, int) or (number.is_integer() and abs(number) < 1e15):
        return str(int(number))
    return repr(float(f"{number:.15g}")).removesuffix(".0")


def shown_number(number: float, code: str) -> str:
    """A fraction, a scaled or a blanked number is given plainly, since its digits would be lost."""
    if code in ("General", "@") or abs(number) > 1e300 or not math.isfinite(number):
        return general(number)
    tokens, needs_sign = _choose_section(number, _sections(code))
    places = [n for n, token in enumerate(tokens) if token in _PADDING]
    if not places:
        words = (general(abs(number)) if t.lower() == "general" else _literal(t) for t in tokens)
        shown = "".join(words).strip()
        is_dash = shown.strip("$€£¥ ") in ("", "-")
        return general(number) if is_dash else "-" * (needs_sign and "General" in tokens) + shown
    start, end = places[0], places[-1] + 1
    before, digits, after = tokens[:start], tokens[start:end], tokens[end:]
    if before[-1:] == (".",):
        before, digits = before[:-1], (".", *digits)
    if after[:1] == (",",) or ("/" in tokens and "?" in tokens):
        return general(number)
    size = Decimal(general(abs(number))).scaleb(2 * tokens.count("%"), _ROUNDING)
    numeral = _numeral(size, digits)
    if not any(map(str.isdigit, numeral)):  # As the dash that accounts show for nothing.
        return general(number)
    sign = "-" * (needs_sign and any(digit in numeral for digit in "123456789"))
    return sign + "".join([*map(_literal, before), numeral, *map(_literal, after)]).strip()


def shown_time(moment: time | timedelta, code: str) -> str:
    if isinstance(moment, time):
        clock = moment.hour * 3600 + moment.minute * 60 + moment.second
        moment = timedelta(seconds=clock, microseconds=moment.microsecond)
    tokens = _sections(code)[0].tokens
    units = [token for token in tokens if re.fullmatch(r"\[?(h+|m+|s+)\]?", token.lower())]
    if not units or {"d", "y"} & {token.lower() for token in tokens}:
        tokens = ("[hh]", ":", "mm", ":", "ss")  # A date's format, on a value with no day.
        units = list(tokens[::2])
    decimals = tokens.count("0")
    seconds = _rounded(Decimal(str(abs(moment.total_seconds()))), decimals)
    fraction = iter(f"{seconds:f}".partition(".")[2])
    half = next((token for token in tokens if token.lower() in ("am/pm", "a/p")), "")
    parts = []
    for token in tokens:
        if token in units:
            unit = token.strip("[]").lower()
            count = int(seconds) // _SECONDS[unit[0]]
            if token != units[0]:  # The largest unit keeps what Excel would wrap away.
                count %= 60
            elif half and unit[0] == "h":
                count = count % 12 or 12
            parts.append(f"{count:0{min(len(unit), 2)}}")
        elif token == half:
            parts.append(half.split("/")[int(seconds) // 43200 % 2])
        else:
            parts.append(next(fraction) if token == "0" else _literal(token))
    return "-" * (moment < timedelta()) + "".join(parts).strip()


@lru_cache(1024)
def _sections(code: str) -> list[_Section]:
    sections = [_Section((), None)]
    for token in _TOKEN.findall(code[:255]):
        if token == ";":
            sections.append(_Section((), None))
        elif condition := _CONDITION.fullmatch(token):
            sections[-1] = sections[-1]._replace(condition=(condition[1], float(condition[2])))
        else:
            sections[-1] = sections[-1]._replace(tokens=(*sections[-1].tokens, token))
    return [section for section in sections[:3] if "@" not in section.tokens] or sections[:1]


def _choose_section(number: float, sections: list[_Section]) -> tuple[tuple[str, ...], bool]:
    """Its tokens, and whether a minus goes before them."""
    if any(section.condition for section in sections):
        for tokens, condition in sections:
            if condition is None or _COMPARISONS[condition[0]](number, condition[1]):
                return tokens, number < 0 and not {"-", "\\-", "("} & set(tokens[:2])
        return (), False
    place = 1 if number < 0 else 2 if number == 0 else 0
    if place >= len(sections):
        return sections[0].tokens, number < 0
    # A number that only its colour shows to be negative keeps its sign.
    is_marked = re.search("[-−(]", "".join(map(_literal, sections[place].tokens)))
    return sections[place].tokens, number < 0 and not is_marked


def _literal(token: str) -> str:
    if token.startswith("[$"):  # A currency, with a locale after it.
        return token[2:-1].partition("-")[0]
    if len(token) > 1 and token[0] in "[_*":  # A colour, or room.
        return ""
    return token.strip('"') if token[0] == '"' else token.removeprefix("\\").replace("@", "")


def _numeral(size: Decimal, tokens: tuple[str, ...]) -> str:
    mark = next((n for n, token in enumerate(tokens) if token.lower() in ("e+", "e-")), len(tokens))
    point = tokens.index(".") if "." in tokens[:mark] else mark
    whole_tokens, fraction_tokens = tokens[:point], tokens[point + 1 : mark]
    decimals = sum(token in _PADDING for token in fraction_tokens)
    exponent = ""
    if mark < len(tokens):
        step = max(sum(token in _PADDING for token in whole_tokens), 1)
        power = size.adjusted() // step * step if size else 0
        power += step * (_rounded(size.scaleb(-power), decimals) >= 10**step)
        size = size.scaleb(-power)
        sign = "-" if power < 0 else tokens[mark][1].strip("-")
        exponent = tokens[mark][0] + sign + _filled(str(abs(power)), tokens[mark + 1 :])
    whole, _, fraction = f"{_rounded(size, decimals):f}".partition(".")
    whole = _filled(whole.lstrip("0"), tuple(token for token in whole_tokens if token != ","))
    if "," in whole_tokens:
        whole = re.sub(r"(?<=[0-9])(?=(?:[0-9]{3})+$)", ",", whole)
    digits = iter(fraction.rstrip("0"))
    fraction = "".join(
        next(digits, _PADDING[token]) if token in _PADDING else _literal(token)
        for token in fraction_tokens
    )
    return whole + f".{fraction}" * bool(fraction) + exponent


def _filled(digits: str, tokens: tuple[str, ...]) -> str:
    """The placeholders take the digits from the right, and the first takes all that are left."""
    first = next((n for n, token in enumerate(tokens) if token in _PADDING), None)
    parts = []
    for place, token in reversed(list(enumerate(tokens))):
        if token in _PADDING:
            taken = digits if place == first else digits[-1:]
            digits = digits.removesuffix(taken)
            parts.append(taken or _PADDING[token])
        else:
            parts.append(_literal(token))
    return digits + "".join(reversed(parts))


def _rounded(size: Decimal, decimals: int) -> Decimal:
    return size.quantize(Decimal(1).scaleb(-decimals), context=_ROUNDING)
