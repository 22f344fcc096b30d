"""The library names an option as Python spells it, and a terminal shows its flag."""

import re

_QUOTED = re.compile(r"((?<!\S)'[^']*')")  # the user's words, such as an id
_OPTION = re.compile(r"`([a-z_]+)=(True|False|\.\.\.|\d+|'[^'`]*')`")
_SETTING = re.compile(r"`settings=\{'(\w+)': (?:\.\.\.|(\w+))\}`")
_IRREGULAR = {
    "against_default": "use-best",
    "metrics": "metric",
    "query_fields": "query-field",
    "rankers": "ranker",
    "read_as": "as",
    "settings": "set",
    "source_fields": "source-field",
    "start_from": "from",
    "text_fields": "text-field",
    "vectors_from": "from",
}
# A message may advise another call, which on a terminal is another command.
_CALLS = {
    "`delete(sources=...)`": "`delete --source`",
    "`preview()`": "--dry-run",
    "`update(images=True)`": "`index --images`",
    "`update(records=True)`": "`index --records`",
    "`update(restore=...)`": "`index --restore ID`",
    "`update(videos=True)`": "`index --videos`",
}


def with_flags(message: str) -> str:
    """`replace=True` becomes --replace, `table=...` --table, and `model='e5'` --model e5."""
    parts = _QUOTED.split(message)
    parts[::2] = map(_convert, parts[::2])
    return "".join(parts)


def _convert(message: str) -> str:
    for call, command in _CALLS.items():
        message = message.replace(call, command)
    message = _SETTING.sub(lambda found: "--set " + "=".join(filter(None, found.groups())), message)
    return _OPTION.sub(lambda option: _flag(*option.groups()), message)


def _flag(name: str, value: str) -> str:
    flag = _IRREGULAR.get(name, name.replace("_", "-"))
    if value == "False":
        return f"--no-{flag}"
    return f"--{flag}" if value in ("True", "...") else f"--{flag} " + value.strip("'")
