"""The forms that labelled data takes: each task's usual fields, and how their values are read."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any, NamedTuple

from searchlab.ingest.documents import TEXT_FIELDS
from searchlab.ingest.fields import BadRecordError, as_text, find_field, is_missing

MAX_LABEL_CHARACTERS = 200
_ITEM = r"""'(?>[^'\\]|\\.)*+'|"(?>[^"\\]|\\.)*+"|-?[0-9]++"""
_NUMPY_LIST = re.compile(rf"\[\s*+(?>(?:{_ITEM})\s*+)*+\]")


class Example(NamedTuple):
    texts: tuple[str, ...]  # a text, a pair, a question and its passage, or a sentence's words
    # A label, a tag for each word, a translation, or every right answer. None if it is not given.
    targets: tuple[str, ...] | None = None
    start: int = -1  # of the first answer, in the passage


Names = tuple[str, ...]


class Form(NamedTuple):
    sources: tuple[tuple[Names, ...], ...]  # each way to give the input: the names of its fields
    target: Names
    read: Callable[[Sequence[Any], Any], Example]  # the target is ABSENT if it has no field
    # A record may hold several examples.
    unpack: Callable[[Mapping[str, Any]], Iterable[Mapping[str, Any]]] = lambda record: [record]


ABSENT = object()


def as_label(value: Any) -> str:
    """One spelling for what JSON, pandas and spreadsheets write as 1 and 1.0, or true and TRUE."""
    if isinstance(value, list | dict):
        raise BadRecordError(f"a label is one word or number, not {value!r:.40}")
    label = (str(value) if isinstance(value, bool) else as_text(value, "label")).strip()
    if len(label) > MAX_LABEL_CHARACTERS:
        raise BadRecordError(f"the label {label!r:.40} exceeds {MAX_LABEL_CHARACTERS} characters")
    if label.lower() in ("true", "false"):
        return label.lower()
    return label[:-2] if re.fullmatch(r"-?[0-9]+\.0", label) else label


def _texts(values: Sequence[Any]) -> tuple[str, ...]:
    return tuple(as_text(value, "text").strip() for value in values)


def _labelled(values: Sequence[Any], target: Any) -> Example:
    label = "" if target is ABSENT else as_label(target)
    return Example(_texts(values), (label,) if label else None)


def _translated(values: Sequence[Any], target: Any) -> Example:
    translation = "" if target is ABSENT else _texts([target])[0]
    return Example(_texts(values), (translation,) if translation else None)


def _tagged(values: Sequence[Any], target: Any) -> Example:
    words = _texts(_items(values[0]))
    tags = () if target is ABSENT else tuple(map(as_label, _items(target)))
    if tags and len(tags) != len(words):
        raise BadRecordError(f"it has {len(words)} words and {len(tags)} tags")
    if not all(tags):
        raise BadRecordError("one of its tags is empty")
    return Example(words, tags or None)


def _items(value: Any) -> Sequence[Any]:
    value = _unquoted(value)
    return value if isinstance(value, list | tuple) else as_text(value, "words").split()


def _unquoted(value: Any) -> Any:
    """A table's cell holds a list or an object as Python, numpy or JSON prints it."""
    if isinstance(value, str) and re.match(r"""\[\s*['"{\]0-9]|\{\s*['"]""", value):
        with suppress(MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
            if _NUMPY_LIST.fullmatch(value):  # Python would join strings that no comma parts.
                return [ast.literal_eval(item) for item in re.findall(_ITEM, value)]
            return ast.literal_eval(_WithoutArrays().visit(ast.parse(value, mode="eval")))
    return value


class _WithoutArrays(ast.NodeTransformer):
    """pandas prints a list inside an object as `array([...], dtype=object)`."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_array = isinstance(node.func, ast.Name) and node.func.id == "array" and node.args
        return node.args[0] if is_array else node


def _answered(values: Sequence[Any], target: Any) -> Example:
    question, passage = as_text(values[0], "question").strip(), as_text(values[1], "context")
    if target is ABSENT:
        return Example((question, passage))
    answers = [(text, start) for text, start in _answers(_unquoted(target)) if text]
    if not answers:
        return Example((question, passage), ())
    text, start = answers[0]
    places = [found.start() for found in re.finditer(re.escape(text), passage)]
    if not places:
        raise BadRecordError(f"the answer {text!r:.40} is not in its context")
    if start < 0:  # "one" is not to be found in "money".
        word = re.search(rf"(?<!\w){re.escape(text)}(?!\w)", passage)
        start = word.start() if word else 0
    # Offsets drift when a file's line ends or blanks are changed.
    start = min(places, key=lambda place: abs(place - start))
    return Example((question, passage), tuple(text for text, _ in answers), start)


def _answers(value: Any) -> Iterator[tuple[str, int]]:
    if isinstance(value, list | tuple):
        for answer in value:
            yield from _answers(answer)
    elif isinstance(value, Mapping):
        if "text" not in value:
            raise BadRecordError(f"an answer needs a 'text', which {value!r:.40} lacks")
        start = value.get("answer_start", value.get("start"))
        texts = value["text"] if isinstance(value["text"], list) else [value["text"]]
        starts = start if isinstance(start, list) else [start]
        for text, place in zip_longest(texts, starts[: len(texts)]):
            yield as_text(text, "answer").strip(), place if isinstance(place, int) else -1
    elif not is_missing(value):
        yield as_text(value, "answer").strip(), -1


def _questions(record: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """SQuAD nests questions in paragraphs, and those in articles."""
    name = find_field(record, ("paragraphs", "qas"))
    if name is None:
        yield record
        return
    parts = record[name]
    if not isinstance(parts, list) or not all(isinstance(part, Mapping) for part in parts):
        raise BadRecordError(f"{name!r} must be a list of objects")
    for part in parts:
        yield from _questions({key: value for key, value in record.items() if key != name} | part)


_TEXT = (*TEXT_FIELDS, "sentence", "question", "query", "tweet", "title")
_PAIRS = (
    (("text_a",), ("text_b",)),
    (("sentence1", "sentence_a"), ("sentence2", "sentence_b")),
    (("premise",), ("hypothesis",)),
    (("question1",), ("question2",)),
    (("question",), ("sentence",)),
)
_CONTEXT = ("context", "passage", "paragraph", "text", "paragraphs")
FORMS = {
    "classifier": Form(
        (*_PAIRS, (_TEXT,)),
        ("label", "class", "category", "target", "intent", "sentiment", "topic"),
        _labelled,
    ),
    "tagger": Form(
        ((("tokens", "words", *_TEXT),),), ("tags", "labels", "ner_tags", "slots"), _tagged
    ),
    "qa": Form(((("question", "query"), _CONTEXT),), ("answers", "answer"), _answered, _questions),
    "translator": Form(
        ((("source", "src", "input", *_TEXT),),),
        ("target", "tgt", "translation", "output"),
        _translated,
    ),
    "gpt": Form(((("prompt", *_TEXT),),), (), _labelled),
}
