"""Between what users call an index and its folder."""

import os
import shlex
from pathlib import Path

from searchlab.checkpoints.names import TRAINED, is_trained, short_name
from searchlab.errors import UsageError
from searchlab.files import expand_home
from searchlab.store.catalog import CATALOG


def index_folder(name: str | os.PathLike[str]) -> Path:
    """A string with no slash names an index in the home folder; anything else is a path."""
    if name == "":
        raise UsageError("The name of the index is empty.")
    if isinstance(name, str) and os.sep not in name and name not in (".", ".."):
        return (_home() / name).absolute()
    return expand_home(name).absolute()


def index_name(folder: Path) -> str:
    return folder.name if folder.parent == _home().absolute() else str(folder)


def embed_command(folder: Path, model: str | None = None, replace: bool = False) -> str:
    """The command to suggest, as the user could paste it."""
    option = ["--model", short_name(model)] if model else []
    if model and is_trained(model):
        option = ["--train", model.removeprefix(TRAINED)]
    return shlex.join(["searchlab", "embed", index_name(folder), *option, *["--replace"] * replace])


def _home() -> Path:
    return expand_home(os.environ.get("SEARCHLAB_HOME") or "indexes")


def locate_data(given: str | os.PathLike[str]) -> str:
    """Where a source or an index is. A file comes before an index of the same name."""
    if given == "-":
        return "-"
    path = expand_home(given).absolute()
    is_index = not path.exists() and (index_folder(given) / CATALOG).exists()
    return str(index_folder(given) if is_index else path)
