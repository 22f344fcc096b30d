"""The one cache of loaded models, which encoders, tasks, rankers and the server share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar, TypeVarTuple

from searchlab.checkpoints.model_files import UNFINISHED, file_states, wanted_files

Loaded = TypeVar("Loaded")
Arguments = TypeVarTuple("Arguments")

MAX_LOADED = 4  # by each `load`, so that a loop over classifiers pushes out no query encoder


@dataclass
class _CacheSlot:
    lock: Lock = field(default_factory=Lock)
    model: Any = None
    version: Hashable = None


_slots: dict[Hashable, dict[Hashable, _CacheSlot]] = {}  # by `load`; the last was used last
_slots_lock = Lock()


def cached_model(
    load: Callable[[*Arguments], Loaded], *arguments: *Arguments, version: Hashable = None
) -> Loaded:
    """Call `load(*arguments)` once, and again only when `version` changes.

    `load` is part of the key, so it must be a class or a module's function, not a new lambda.
    Threads that want the same model wait for one load. Those that want another do not wait.
    """
    with _slots_lock:
        slots = _slots.setdefault(load, {})
        # This also replaces the key, whose old arguments may hold an old version's weights.
        slot = slots[arguments] = slots.pop(arguments, _CacheSlot())
    with slot.lock:
        if slot.model is None or slot.version != version:
            slot.model = slot.version = None  # Free the old one before the new needs the memory.
            try:
                slot.model, slot.version = load(*arguments), version
            finally:
                _settle(slots, arguments, slot)
        model: Loaded = slot.model
        return model


def folder_version(folder: Path) -> Hashable:
    """A `version` that changes with the model's files, but not with a run that will replace it."""
    files = [file for file in wanted_files(folder) if not file.is_relative_to(folder / UNFINISHED)]
    files += sorted(folder.glob("*.hdf5"))  # ELMo's weights, which are never fetched
    return tuple(zip(files, file_states(files), strict=True))


def _settle(slots: dict[Hashable, _CacheSlot], key: Hashable, slot: _CacheSlot) -> None:
    """Evict only after a load has succeeded, so that a bad name pushes no model out."""
    with _slots_lock:
        slots.pop(key, None)
        if slot.model is not None:
            slots[key] = slot
            for oldest in list(slots)[:-MAX_LOADED]:
                del slots[oldest]
