"""JSON Lines: one object a line."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from searchlab.errors import InputError
from searchlab.ingest.text import read_lines

# Python writes a missing number as NaN, which is not JSON and means null. A raw tab in a string
# is not JSON either, and can mean only itself.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None, strict=False)


def read_objects(path: Path, encoding: str | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in read_lines(path, encoding):
        if line[0] == "[":
            raise InputError(path, number, "this starts an array, and JSON Lines has no brackets")
        try:
            value = _DECODER.decode(line.rstrip("\n"))
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
            raise InputError(
                path, number, f"JSON Lines needs one {{object}} on each line ({cause})"
            ) from None
        except (RecursionError, ValueError):
            raise InputError(path, number, "it nests too deeply or has a huge number") from None
        if not isinstance(value, dict):
            raise InputError(path, number, "JSON Lines needs one {object} on each line")
        yield number, value
