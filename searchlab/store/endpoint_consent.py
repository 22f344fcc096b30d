"""The endpoints that this user has named for each index: when embedding it, or in this process.

An index may come from someone else, so an address that is stored in it is no leave to send queries,
documents and a key there. The leave is kept outside the index, where nobody else can write it.
"""

import hashlib
import logging
import os
from pathlib import Path

from searchlab.endpoints.address import is_endpoint
from searchlab.errors import UnavailableError
from searchlab.store.location import data_folder, embed_command

log = logging.getLogger(__name__)

_named: set[Path] = set()  # the marks that count in this process, though they are not on disk


def consent_for_process(index: Path, model: str) -> None:
    """`model` is a full name, which the user gave. One that is no address needs no consent."""
    if is_endpoint(model):
        _named.add(_mark(index, model))


def record_consent(index: Path, model: str) -> None:
    """For later commands too."""
    if is_endpoint(model) and not os.access(mark := _mark(index, model), os.F_OK):
        try:
            mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            mark.touch()
        except OSError as error:
            consent_for_process(index, model)
            log.warning(
                "Cannot write in %s (%s), so later commands must name the endpoint again; or set "
                "XDG_DATA_HOME to a folder of yours.",
                *(mark.parent, error.strerror),
            )


def has_consent(index: Path, model: str) -> bool:
    return (
        not is_endpoint(model)
        or (mark := _mark(index, model)) in _named
        or os.access(mark, os.F_OK)
    )


def require_consent(index: Path, model: str) -> None:
    if not has_consent(index, model):
        raise UnavailableError(
            f"You have not named the endpoint {model} for this index, so nothing is sent there; "
            f"if you trust it with your queries, documents and key, run "
            f"`{embed_command(index, model)}` once."
        )


def _mark(index: Path, address: str) -> Path:
    pair = os.fsencode(f"{index.resolve()}\0{address}")
    return data_folder() / "endpoints" / hashlib.sha256(pair).hexdigest()
