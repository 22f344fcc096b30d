"""Read another tool's run: TREC's six columns, or `{query: {document: score}}` as JSON."""

import json
import math
import os
from collections.abc import Iterator

from searchlab.errors import InputError, Place, SearchlabError, UnreadableError
from searchlab.ingest.fields import BadRecordError, as_id
from searchlab.ingest.input_file import InputFile, open_input

Scores = dict[str, dict[str, float]]  # query id -> document id -> score

_Row = tuple[Place, str, str, object]
_COLUMNS = "query, Q0, document, rank, score and tag"
_JSON_SHAPE = "a run in JSON is {query: {document: score}}"


def read_run(path: str | os.PathLike[str], encoding: str | None = None) -> Scores:
    run: Scores = {}
    with open_input(path, encoding) as file:
        for place, query, key, cell in (_json if file.head.startswith("{") else _trec)(file):
            if (score := _number(cell)) is None:
                raise InputError(file.name, place, f"the score {cell!r:.40} is not a number")
            if run.setdefault(query, {}).setdefault(key, score) != score:
                cause = f"query {query!r} already has another score for {key!r}"
                raise InputError(file.name, place, cause)
    if not run:
        raise SearchlabError(f"{file.name} holds no hits.")
    return run


def _trec(file: InputFile) -> Iterator[_Row]:
    is_first = True
    for number, line in file.filled_lines():
        cells = line.split()
        is_shaped = len(cells) >= 5 and _number(cells[3]) is not None
        is_header = is_first and len(cells) in (5, 6) and cells[4].lower() in ("score", "sim")
        if is_header or (cells[0].startswith("#") and not is_shaped):
            continue
        is_first = False
        # With a seventh column, an id with a space in it would be misread.
        if not is_shaped or len(cells) > 6:
            raise InputError(file.name, number, f"a line of a run has six columns: {_COLUMNS}")
        yield number, cells[0], cells[2], cells[4]


def _json(file: InputFile) -> Iterator[_Row]:
    try:
        with file.text() as text:
            run = json.loads(text.read().lstrip("\ufeff"))
    except json.JSONDecodeError as error:
        raise InputError(file.name, error.lineno, f"it is not JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise UnreadableError(file.name, _JSON_SHAPE) from None
    for query, scores in run.items():
        place = f"query {query!r:.40}"
        try:
            if not isinstance(scores, dict):
                raise BadRecordError(_JSON_SHAPE)
            if fault := file.check("".join([query, *scores])):
                raise fault
            yield from ((place, as_id(query), as_id(key), own) for key, own in scores.items())
        except BadRecordError as error:
            raise InputError(file.name, place, error) from None


def _number(cell: object) -> float | None:
    try:
        value = float(str(cell).replace(",", "."))
    except ValueError:
        return None
    return None if math.isnan(value) else value
