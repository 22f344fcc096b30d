"""The manifest names an output's shards. Replacing it is the only commit point."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from searchlab.encoders.precision import salt_of
from searchlab.errors import SearchlabError
from searchlab.files import sync, write_whole

MANIFEST = "manifest.json"
FORMAT = 1
_FORMAT_KEY = "searchlab_vectors_format"


@dataclass(frozen=True)
class Recipe:
    """What must be the same for one output to go on from another."""

    fingerprint: str
    truncate: bool
    passages: bool
    parquet: bool
    fast: bool


@dataclass(frozen=True)
class ShardEntry:
    file: str
    rows: int
    documents: int
    digest: str  # of those documents, by which a job that goes on knows that they are the same


@dataclass
class Manifest:
    model: str
    revision: str | None
    recipe: Recipe
    precision: str  # Each row was computed in this, or in fp32.
    dimensions: int
    generation: int  # counts the outputs that the folder has held, and starts each file's name
    complete: bool = False
    shards: list[ShardEntry] = field(default_factory=list)
    # Of unfinished work: passages of a document that is not finished, and shards from before the
    # input changed. Their vectors may still serve.
    spares: list[ShardEntry] = field(default_factory=list)
    # Every precision that computed rows. None if the first release made some: it did not check.
    computed_in: list[str] | None = None

    @property
    def is_verified(self) -> bool:
        return self.computed_in is not None

    @property
    def salt(self) -> str:
        return salt_of(self.recipe.fingerprint, self.precision, self.is_verified)

    def add_precisions(self, precisions: Iterable[str]) -> None:
        if self.computed_in is not None:
            self.computed_in = sorted({*self.computed_in, *precisions})

    def write(self, folder: Path, skipped: Iterable[Mapping[str, str | None]] = ()) -> None:
        own = asdict(self)
        totals = {
            name: sum(shard[name] for shard in own["shards"]) for name in ("rows", "documents")
        }
        whole = {_FORMAT_KEY: FORMAT} | own.pop("recipe") | totals | own
        whole["skipped"] = list(skipped)
        sync(folder)  # The shards' names must be on disk before the manifest is.
        write_whole(folder / MANIFEST, [json.dumps(whole, indent=1), "\n"])
        sync(folder)


def read_manifest(folder: Path) -> Manifest | None:
    path = folder / MANIFEST
    if not path.exists():
        return None
    try:
        own = {"computed_in": None} | json.loads(path.read_bytes())
        if own[_FORMAT_KEY] > FORMAT:
            raise SearchlabError(
                f"The vectors in {folder} have format {own[_FORMAT_KEY]}, and this searchlab reads "
                f"up to format {FORMAT}; upgrade searchlab."
            )
        own["recipe"] = Recipe(*(own[name] for name in Recipe.__annotations__))
        for key in ("shards", "spares"):
            own[key] = [ShardEntry(**shard) for shard in own[key]]
            if any(Path(shard.file).name != shard.file for shard in own[key]):
                raise ValueError("a shard lies outside the folder")
        return Manifest(*(own[name] for name in Manifest.__annotations__))
    except (KeyError, TypeError, ValueError):
        raise SearchlabError(f"{path} is not a manifest that `encode` wrote.") from None


def is_output(folder: Path) -> bool:
    try:
        return read_manifest(folder) is not None
    except (OSError, SearchlabError):  # A file of that name can be a user's own.
        return False


def complete_manifest(folder: Path) -> Manifest:
    if (manifest := read_manifest(folder)) is None:
        raise SearchlabError(f"There are no vectors in {folder}; `searchlab encode` makes them.")
    if not manifest.complete:
        raise SearchlabError(f"Encoding into {folder} has not finished; run its command again.")
    return manifest
