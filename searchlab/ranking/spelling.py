"""How the parts of a spec are written. The parser and the rankers share these rules."""

import re
from collections.abc import Mapping

BARE_MODEL = re.compile(r"""[^\s+>,)'"][^\s+>,)]*""")


def spell(name: str, options: Mapping[str, float], model: str | None = None) -> str:
    listed = ",".join(f"{option}={spell_number(value)}" for option, value in options.items())
    spec = f"{name}({listed})" if listed else name
    if model is None:
        return spec
    quote = "" if BARE_MODEL.fullmatch(model) else "'" if '"' in model else '"'
    return f"{spec}:{quote}{model}{quote}"


def spell_number(value: float) -> str:
    return repr(value).removesuffix(".0")
