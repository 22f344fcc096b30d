"""Download a BEIR collection (Thakur et al., 2021): verified, and unpacked whole or not at all."""

import hashlib
import http.client
import os
import re
import stat
import tempfile
import urllib.request
import zipfile
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from searchlab.errors import SearchlabError, UsageError
from searchlab.files import expand_home
from searchlab.ingest.compression import open_zip
from searchlab.progress import Progress, silent

BEIR = "https://public.ukp.informatik.tu-darmstadt.de/thakur/BEIR/datasets"
# The MD5 sums that BEIR publishes.
COLLECTIONS = {
    "arguana": "8ad3e3c2a5867cdced806d6503f29b99",
    "climate-fever": "8b66f0a9126c521bae2bde127b4dc99d",
    "cqadupstack": "4e41456d7df8ee7760a7f866133bda78",
    "dbpedia-entity": "c2a39eb420a3164af735795df012ac2c",
    "fever": "5a818580227bfb4b35bb6fa46d9b6c03",
    "fiqa": "17918ed23cd04fb15047f73e6c3bd9d9",
    "hotpotqa": "f412724f78b0d91183a0e86805e16114",
    "msmarco": "444067daf65d982533ea17ebd59501e4",
    "nfcorpus": "a89dba18a62ef92f7d323ec890a0d38d",
    "nq": "d4d3d2e48787a744b6f6e691ff534307",
    "quora": "18fb154900ba42a600f84b839c173167",
    "scidocs": "38121350fc3a4d2f48850f6aff52e4a9",
    "scifact": "5f7d1de60b170fc8027bb7898e2efca1",
    "trec-covid": "ce62140cb23feb9becf6270d0d1fe6d1",
    "webis-touche2020": "46f650ba5a527fc69e0a6521c5a23563",
}
MAX_DOWNLOAD_BYTES = 20_000_000_000
_TIMEOUT_SECONDS = 30


def get_collection(
    name: str,
    output: str | os.PathLike[str] = "corpora",
    *,
    mirror: str | None = None,
    md5: str | None = None,
    progress: Progress = silent,
) -> Path:
    """Download a BEIR collection, verify it, and unpack it. Returns its folder, `output/name`."""
    parent = expand_home(output)
    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII) or not (md5 or name in COLLECTIONS):
        known = ", ".join(COLLECTIONS)
        raise UsageError(f"There is no collection '{name}', only {known}; another needs `md5=...`.")
    url = f"{(mirror or BEIR).rstrip('/')}/{name}.zip"
    if not url.startswith(("http://", "https://")):
        raise UsageError("A mirror's address starts with https:// or http://.")
    target = parent / name
    if target.exists():
        raise SearchlabError(f"{target} exists already; remove it to download it again.")
    parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix=".download-", dir=parent) as work,
        Path(work, "archive").open("w+b") as file,
    ):
        _download(url, file, progress)
        file.seek(0)
        found, expected = hashlib.file_digest(file, "md5").hexdigest(), md5 or COLLECTIONS[name]
        if found != expected.lower():
            cause = f"the checksum {found} instead of {expected}"
            raise SearchlabError(f"{url} has {cause}, so nothing was kept.")
        unpacked = Path(work, "unpacked")
        with open_zip(url, file) as archive:
            _unpack(url, archive, unpacked)
        (unpacked / name if (unpacked / name).is_dir() else unpacked).rename(target)
    return target


def _download(url: str, file: BinaryIO, progress: Progress) -> None:
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            total = response.length
            while block := response.read(1 << 20):
                file.write(block)
                if max(file.tell(), total or 0) > MAX_DOWNLOAD_BYTES:
                    raise ValueError(f"it exceeds {MAX_DOWNLOAD_BYTES / 1e9:.0f} GB")
                progress("Downloading bytes", file.tell(), total)
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise SearchlabError(f"Cannot download {url}: {cause}.") from None


def _unpack(url: str, archive: zipfile.ZipFile, folder: Path) -> None:
    folder.mkdir()
    for member in archive.infolist():
        member.filename = member.filename.replace("\\", "/")
        path = PurePosixPath(member.filename)
        if path.is_absolute() or ".." in path.parts or stat.S_ISLNK(member.external_attr >> 16):
            cause = f"{member.orig_filename!r}, which could lead out of its folder"
            raise SearchlabError(f"{url} holds {cause}, so nothing was kept.")
    archive.extractall(folder, archive.infolist())
