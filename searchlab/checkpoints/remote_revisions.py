"""A model behind an endpoint has no files, but has revisions as the hub's models do.

Its revision is its fingerprint, and names an empty folder in the cache. Each probe rounds
differently, so a known revision is taken again, and the vectors cached under it still serve.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from searchlab.endpoints.address import parse_endpoint
from searchlab.endpoints.client import FEW_TRIES, TRIES, Client
from searchlab.endpoints.embeddings import is_same_model, take_fingerprint
from searchlab.files import cache_folder


def current_revision(address: str, expected: str | None) -> Path:
    """It sends only the probe. The folder is named `expected`, unless the model has changed."""
    tries = FEW_TRIES if expected else TRIES  # At its first use, a server may still be loading.
    fresh = take_fingerprint(Client(parse_endpoint(address), tries))
    known = cache_folder() / "endpoints" / hashlib.sha256(address.encode()).hexdigest()[:32]
    candidates = [expected or "", *sorted(folder.name for folder in known.glob("*")), fresh]
    folder = known / next(name for name in candidates if is_same_model(name, fresh))
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder
