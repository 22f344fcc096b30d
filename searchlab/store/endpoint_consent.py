"""The endpoints that this user has named when embedding each index.

An index may come from someone else, so an address that is stored in it is no leave to send queries,
documents and a key there. The leave is kept outside the index, where nobody else can write it.
"""

import hashlib
import os
from pathlib import Path

from searchlab.endpoints.address import is_endpoint
from searchlab.errors import SearchlabError, UnavailableError
from searchlab.store.location import data_folder, embed_command


def record_consent(index: Path, model: str) -> None:
    """`model` is a full name. One that is no address needs none."""
    if is_endpoint(model) and not (mark := _mark(index, model)).exists():
        try:
            mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            mark.touch()
        except OSError as error:
            raise SearchlabError(
                f"Cannot write in {mark.parent} ({error.strerror}); set XDG_DATA_HOME to a folder "
                "of yours."
            ) from None


def require_consent(index: Path, model: str) -> None:
    if is_endpoint(model) and not os.access(_mark(index, model), os.F_OK):
        raise UnavailableError(
            f"You have not named the endpoint {model} for this index, so nothing is sent there; "
            f"if you trust it with your queries, documents and key, run "
            f"`{embed_command(index, model)}` once."
        )


def _mark(index: Path, address: str) -> Path:
    pair = os.fsencode(f"{index.resolve()}\0{address}")
    return data_folder() / "endpoints" / hashlib.sha256(pair).hexdigest()
