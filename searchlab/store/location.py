"""Between what users call an index and its folder.

An index on a cluster has a folder here too, for its grades and its vector cache. That folder is
named by the address, so either gives the other.
"""

import os
import shlex
from pathlib import Path
from urllib.parse import quote, unquote

from searchlab.checkpoints.names import TRAINED, is_trained, short_name
from searchlab.errors import SearchlabError, UsageError
from searchlab.files import expand_home
from searchlab.store.catalog import CATALOG

_GOES_ON = "/="


def index_folder(name: str | os.PathLike[str]) -> Path:
    """A string with no slash names an index in the home folder; anything else is a path."""
    if name == "":
        raise UsageError("The name of the index is empty.")
    if isinstance(name, str) and os.sep not in name and name not in (".", ".."):
        return (_home() / name).absolute()
    return expand_home(name).absolute()


def cluster_folder(address: str) -> Path:
    """An address may be too long for a file's name. It then goes on in a folder below."""
    name = quote(address, safe="+,")
    return _clusters() / _GOES_ON.join(name[at : at + 250] for at in range(0, len(name), 250))


def cluster_address(folder: Path) -> str | None:
    before, _, name = str(folder).partition(f"{_clusters()}/opensearch+")
    if before or "/" in (name := name.replace(_GOES_ON, "")):
        return None
    return unquote(f"opensearch+{name}")


def refusal(folder: Path, what: str) -> SearchlabError:
    """`what` is the subject of the sentence, such as "Annotating"."""
    return UsageError(
        f"{what} works only on a local index, and {index_name(folder)} is a cluster's."
    )


def needless_options(folder: Path) -> SearchlabError:
    return UsageError(
        "`text_fields=...`, `title_field=...`, `id_field=...` and `query_template=...` are for a "
        f"cluster's index that searchlab did not make; search {index_name(folder)} without them."
    )


def index_name(folder: Path) -> str:
    if address := cluster_address(folder):
        return address
    return folder.name if folder.parent == _home().absolute() else str(folder)


def embed_command(folder: Path, model: str | None = None, replace: bool = False) -> str:
    """The command to suggest, as the user could paste it."""
    option = ["--model", short_name(model)] if model else []
    if model and is_trained(model):
        option = ["--train", model.removeprefix(TRAINED)]
    return shlex.join(["searchlab", "embed", index_name(folder), *option, *["--replace"] * replace])


def _home() -> Path:
    return expand_home(os.environ.get("SEARCHLAB_HOME") or "indexes")


def data_folder() -> Path:
    """What this user keeps outside any index."""
    data = expand_home(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    return (data / "searchlab").absolute()


def _clusters() -> Path:
    """Not below the working folder, since an address means the same everywhere."""
    return data_folder() / "clusters"


def locate_data(given: str | os.PathLike[str]) -> str:
    """Where a source or an index is. A file comes before an index of the same name."""
    if given == "-":
        return "-"
    path = expand_home(given).absolute()
    is_index = not path.exists() and (index_folder(given) / CATALOG).exists()
    return str(index_folder(given) if is_index else path)
