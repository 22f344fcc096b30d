"""The manifest names an output's shards. Replacing it is the only commit point."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from searchlab.encoders.compute_options import hash_prefix
from searchlab.errors import SearchlabError
from searchlab.files import sync, write_whole

MANIFEST = "manifest.json"
FORMAT = 1
_FORMAT_KEY = "searchlab_vectors_format"


@dataclass(frozen=True)
class Recipe:
    """What a run must have in common with an earlier one to resume or update its output."""

    fingerprint: str
    truncate: bool
    passages: bool
    parquet: bool
    fast: bool


@dataclass(frozen=True)
class OutputShard:
    file: str
    rows: int
    documents: int
    digest: str  # of those documents, by which a resumed job knows that they are the same


@dataclass
class Manifest:
    model: str
    revision: str | None
    recipe: Recipe
    precision: str  # Each row was computed in this, or in fp32.
    dimensions: int
    generation: int  # counts the outputs that the folder has held, and starts each file's name
    complete: bool = False
    shards: list[OutputShard] = field(default_factory=list)
    # Of unfinished work: passages of a document that is not finished, and shards from before the
    # input changed. Their vectors may still serve.
    spares: list[OutputShard] = field(default_factory=list)
    # Every precision that computed rows. None if the first release made some: it did not check.
    computed_in: list[str] | None = None
    backend: str | None = None  # None in outputs from before it was recorded

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    @property
    def documents(self) -> int:
        return sum(shard.documents for shard in self.shards)

    @property
    def is_verified(self) -> bool:
        return self.computed_in is not None

    @property
    def hash_prefix(self) -> str:
        return hash_prefix(self.recipe.fingerprint, self.precision, self.is_verified)

    def add_precisions(self, precisions: Iterable[str]) -> None:
        if self.computed_in is not None:
            self.computed_in = sorted({*self.computed_in, *precisions})

    def write(self, folder: Path, skipped: Iterable[Mapping[str, str | None]] = ()) -> None:
        stored, totals = asdict(self), {"rows": self.rows, "documents": self.documents}
        whole = {_FORMAT_KEY: FORMAT} | stored.pop("recipe") | totals | stored
        whole["skipped"] = list(skipped)
        sync(folder)  # The shards' names must be on disk before the manifest is.
        write_whole(folder / MANIFEST, [json.dumps(whole, indent=1), "\n"])
        sync(folder)


def read_manifest(folder: Path) -> Manifest | None:
    path = folder / MANIFEST
    if not path.exists():
        return None
    try:
        stored = {"computed_in": None, "backend": None} | json.loads(path.read_bytes())
        if stored[_FORMAT_KEY] > FORMAT:
            raise SearchlabError(
                f"The vectors in {folder} have format {stored[_FORMAT_KEY]}, and this searchlab "
                f"reads up to format {FORMAT}; upgrade searchlab."
            )
        stored["recipe"] = Recipe(*(stored[name] for name in Recipe.__annotations__))
        for key in ("shards", "spares"):
            stored[key] = [OutputShard(**shard) for shard in stored[key]]
            if any(Path(shard.file).name != shard.file for shard in stored[key]):
                raise ValueError("a shard lies outside the folder")
        return Manifest(*(stored[name] for name in Manifest.__annotations__))
    except (KeyError, TypeError, ValueError):
        raise SearchlabError(f"{path} is not a manifest that `encode` wrote.") from None


def is_output(folder: Path) -> bool:
    try:
        return read_manifest(folder) is not None
    except (OSError, SearchlabError):  # A file of that name can be a user's.
        return False


def complete_manifest(folder: Path) -> Manifest:
    if (manifest := read_manifest(folder)) is None:
        raise SearchlabError(f"There are no vectors in {folder}; `searchlab encode` makes them.")
    if not manifest.complete:
        raise SearchlabError(f"Encoding into {folder} has not finished; run its command again.")
    return manifest
