"""The folder where downloads wait for their commit, and from which a killed crawl goes on."""

import hashlib
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from searchlab.ingest.crawl.page import Page

RESUMABLE_SECONDS = 24 * 3600


class Journal(NamedTuple):
    folder: Path

    @staticmethod
    def open(parent: Path, site: str, basis: bytes) -> "Journal":
        """Only a journal with the same `basis` is resumed, which each commit changes."""
        prefix = _hashed(site.encode())[:16]
        folder = parent / f"{prefix}{_hashed(basis)[:16]}.crawl"
        for old in parent.glob(f"{prefix}*.crawl"):
            if old != folder or time.time() - old.stat().st_mtime > RESUMABLE_SECONDS:
                Journal(old).discard()
        folder.mkdir(0o700, exist_ok=True)
        return Journal(folder)

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def add(self, key: str, page: Page, body: bytes | None) -> None:
        if body is not None:
            self.body_path(key).write_bytes(body)
        self.body_path(key).with_suffix(".json").write_bytes(msgspec.json.encode(page))

    def page(self, key: str) -> Page:
        return msgspec.json.decode(self.body_path(key).with_suffix(".json").read_bytes(), type=Page)

    def find(self, key: str) -> Page | None:
        """Nothing is synced, so a crash may have left half a file."""
        with suppress(OSError, ValueError, msgspec.MsgspecError):
            page, body = self.page(key), self.body_path(key)
            if not body.exists() or _hashed(body.read_bytes()) == page.digest:
                return page
            body.unlink()
        return None

    def body_path(self, key: str) -> Path:
        return self.folder / _hashed(key.encode())[:32]

    @property
    def public_mark(self) -> Path:
        """This file exists if the host had a public address."""
        return self.folder / "public"


def journals(parent: Path) -> list[Journal]:
    return list(map(Journal, parent.glob("*.crawl")))


def _hashed(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
