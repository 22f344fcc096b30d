"""How the parts of a spec are written. The parser and the rankers share these rules."""

import re
from dataclasses import fields
from typing import Any

BARE_MODEL = re.compile(r"""[^\s+>,)'"][^\s+>,)]*""")


def spell(name: str, *holders: Any) -> str:
    """The `holders` are dataclasses. Their numbers are options, and are left out if usual."""
    listed = ",".join(
        f"{field.name}={spell_number(value)}"
        for holder in holders
        for field in fields(holder)
        if isinstance(value := getattr(holder, field.name), int | float) and value != field.default
    )
    spec = f"{name}({listed})" if listed else name
    if (model := getattr(holders[0], "model", None)) is None:
        return spec
    quote = "" if BARE_MODEL.fullmatch(model) else "'" if '"' in model else '"'
    return f"{spec}:{quote}{model}{quote}"


def spell_number(value: float) -> str:
    return repr(value).removesuffix(".0")
