import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import searchlab

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "corpora/sample"
CLI = [sys.executable, str(ROOT / "cli.py")]


def unavailable(reason):
    """Skip for want of data or a network, except in CI, where everything must run."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def records(texts):
    """Documents from {id: text} or {id: (title, text)}."""
    pairs = {key: ("", text) if isinstance(text, str) else text for key, text in texts.items()}
    return [{"_id": key, "title": title, "text": text} for key, (title, text) in pairs.items()]


def build(texts):
    index = searchlab.Index(Path(tempfile.mkdtemp(dir=".")))
    index.update(records(texts))
    return index


def ids(hits):
    return [hit.id for hit in hits]


def read_jsonl(path):
    with Path(path).open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def write_jsonl(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path(path)


def python(code, *arguments, **options):
    """Run code in a new process."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
