"""The pixels and bytes of an index's pictures and videos, which it reads from their files."""

import json
import math
from collections.abc import Callable
from functools import partial
from typing import BinaryIO

from searchlab.errors import SearchlabError, UsageError
from searchlab.ingest.parts import ImagePart, IndexedFile
from searchlab.ingest.pictures import as_thumbnail
from searchlab.ingest.video.indexed_video import open_unchanged, read_frames
from searchlab.store.snapshot import Snapshot
from searchlab.store.stored_documents import StoredDocument

MAX_THUMBNAIL = 4096


def thumbnail(snapshot: Snapshot, key: str, size: int, seconds: float | None) -> bytes:
    if not isinstance(size, int) or not 1 <= size <= MAX_THUMBNAIL:
        raise UsageError(f"A thumbnail's size is from 1 to {MAX_THUMBNAIL:,} pixels, not {size!r}.")
    if seconds is not None and not (isinstance(seconds, int | float) and 0 <= seconds < math.inf):
        raise UsageError(f"A frame's second is a number from 0 up, not {seconds!r}.")
    [stored] = snapshot.documents_at([snapshot.ordinal_of(str(key))])
    first = next((part for part in snapshot.parts(stored) if isinstance(part, ImagePart)), None)
    if first is None:
        raise SearchlabError(f"The document {stored.id!r} is not a picture or a video.")
    if (seconds := first.seconds if seconds is None else seconds) is None:
        return as_thumbnail(first.read(2 * size), size)
    video = _video(snapshot, stored)
    [frame] = read_frames(video, [min(seconds, json.loads(video.metadata)["duration"])], 2 * size)
    return as_thumbnail(frame, size)


def video_file(snapshot: Snapshot, key: str) -> Callable[[], BinaryIO]:
    """What opens it. That comes afterwards, since a read of the index may be repeated."""
    [stored] = snapshot.documents_at([snapshot.ordinal_of(str(key))])
    return partial(open_unchanged, _video(snapshot, stored))


def _video(snapshot: Snapshot, stored: StoredDocument) -> IndexedFile:
    if snapshot.file(stored.file)[1].format != "video":
        raise SearchlabError(f"The document {stored.id!r} is not a video.")
    return snapshot.indexed_file(stored)
