"""The manifest names an output's shards. Replacing it is the only commit point."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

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
    precision: str
    dimensions: int
    generation: int  # counts the outputs that the folder has held, and starts each file's name
    complete: bool = False
    shards: list[ShardEntry] = field(default_factory=list)
    # Of unfinished work: shards from before the input changed, whose vectors may still serve.
    spares: list[ShardEntry] = field(default_factory=list)

    @property
    def salt(self) -> str:
        return f"{self.recipe.fingerprint} {self.precision}"

    def write(self, folder: Path) -> None:
        own = asdict(self)
        totals = {
            name: sum(shard[name] for shard in own["shards"]) for name in ("rows", "documents")
        }
        whole = {_FORMAT_KEY: FORMAT} | own.pop("recipe") | totals | own
        sync(folder)  # The shards' names must be on disk before the manifest is.
        write_whole(folder / MANIFEST, [json.dumps(whole, indent=1), "\n"])
        sync(folder)


def read_manifest(folder: Path) -> Manifest | None:
    path = folder / MANIFEST
    if not path.exists():
        return None
    try:
        own = json.loads(path.read_bytes())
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
