"""A model's tokenizer, as transformers would build it from the model's files."""

import re
from pathlib import Path
from typing import Any

from tokenizers import BertWordPieceTokenizer, Tokenizer, normalizers, pre_tokenizers

from searchlab.checkpoints.model_files import read_json
from searchlab.errors import SearchlabError, UnsupportedModelError
from searchlab.models.architectures import FORMAT_KEY

# A tokenizer needs some hundred bytes for a character, so a long text goes to it in pieces.
PIECE = re.compile(r".{1,100000}(?= |\Z)|.{1,100000}", re.DOTALL)
# These classes first split words in Python, a step that tokenizer.json does not describe.
_NOT_IN_THE_FILE = re.compile("(Bartpho|BertJapanese|Bertweet|Flaubert|Phobert|RoFormer|XLM)Tok.*")
_BERT_MARKS = {f"{role}_token": f"[{role.upper()}]" for role in ("unk", "cls", "sep")}


def tokenizer_file(model: str, folder: Path) -> Path:
    for file in (folder / "tokenizer.json", folder / "vocab.txt"):
        if file.exists():
            return file
    raise SearchlabError(f"The model {model} has no tokenizer.json or vocab.txt.")


def require_known_tokenizer(model: str, folder: Path) -> None:
    """Refuse a tokenizer that transformers would build differently. Only a vocab.txt is parsed."""
    config, settings = read_json(folder / "config.json"), _settings(folder)
    if FORMAT_KEY in config:  # We saved the very tokenizer that it was trained with.
        return
    kind = settings.get("tokenizer_class") or config.get("tokenizer_class") or "BertTokenizer"
    is_whole = (folder / "tokenizer.json").exists()
    is_berts = re.fullmatch("(Distil)?BertTokenizer(Fast)?", kind)
    if _NOT_IN_THE_FILE.fullmatch(kind) or not (is_whole or is_berts):
        raise UnsupportedModelError(f"The model {model} needs a {kind}, which searchlab lacks.")
    marks = {} if is_whole else _BERT_MARKS
    unusual = [key for key, mark in marks.items() if _text(settings.get(key) or mark) != mark]
    if unusual := unusual + ["split_special_tokens"] * bool(settings.get("split_special_tokens")):
        raise UnsupportedModelError(
            f"The model {model} sets '{unusual[0]}', which searchlab's tokenizers do not apply."
        )
    if not is_whole:
        read_tokenizer(model, folder)


def read_tokenizer(model: str, folder: Path) -> Tokenizer:
    """The tokenizer neither pads nor truncates."""
    file, settings = tokenizer_file(model, folder), _settings(folder)
    try:
        if file.suffix == ".json":
            tokenizer = Tokenizer.from_file(str(file))
        else:
            tokenizer = Tokenizer.from_str(BertWordPieceTokenizer(str(file)).to_str())
    except Exception as error:  # tokenizers raises nothing narrower.
        raise SearchlabError(f"{file} is not a tokenizer ({error}).") from None
    added = {
        _text(token): int(number)
        for number, token in settings.get("added_tokens_decoder", {}).items()
    }
    for token, number in (added or read_json(folder / "added_tokens.json", {})).items():
        if tokenizer.token_to_id(token) != number:
            raise UnsupportedModelError(
                f"The model {model} adds the token {token!r}, which its {file.name} lacks."
            )
    normalizer = tokenizer.normalizer
    if isinstance(normalizer, normalizers.BertNormalizer):  # As in transformers, settings win.
        normalizer.lowercase = settings.get("do_lower_case", normalizer.lowercase)
        normalizer.strip_accents = settings.get("strip_accents", normalizer.strip_accents)
        normalizer.handle_chinese_chars = settings.get(
            "tokenize_chinese_chars", normalizer.handle_chinese_chars
        )
    if isinstance(splitter := tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel):
        splitter.add_prefix_space = settings.get("add_prefix_space", splitter.add_prefix_space)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _settings(folder: Path) -> dict[str, Any]:
    settings: dict[str, Any] = read_json(folder / "tokenizer_config.json", {})
    if FORMAT_KEY in read_json(folder / "config.json"):  # The list is a copy of its parent's.
        settings.pop("added_tokens_decoder", None)
    return settings


def _text(token: str | dict[str, Any]) -> str:
    return token if isinstance(token, str) else str(token["content"])
