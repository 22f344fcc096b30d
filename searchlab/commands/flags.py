"""The library names an option as Python spells it, and a terminal shows its flag."""

import re

_OPTION = re.compile(r"`([a-z_]+)=(True|False|\.\.\.|\d+|'[^'`]*')`")
_IRREGULAR = {
    "against_default": "use-best",
    "query_fields": "query-field",
    "read_as": "as",
    "settings": "set",
    "source_fields": "source-field",
    "start_from": "from",
    "text_fields": "text-field",
    "vectors_from": "from",
}


def with_flags(message: str) -> str:
    """`replace=True` becomes --replace, `table=...` --table, and `model='e5'` --model e5."""
    return _OPTION.sub(lambda option: _flag(*option.groups()), message)


def _flag(name: str, value: str) -> str:
    flag = _IRREGULAR.get(name, name.replace("_", "-"))
    if value == "False":
        return f"--no-{flag}"
    return f"--{flag}" if value in ("True", "...") else f"--{flag} " + value.strip("'")
