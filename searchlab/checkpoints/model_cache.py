"""The one cache of loaded models, which encoders, tasks, rankers and the server share."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar, TypeVarTuple

from searchlab.checkpoints.model_files import wanted_files

Loaded = TypeVar("Loaded")
Arguments = TypeVarTuple("Arguments")

MAX_LOADED = 12


@dataclass
class _CacheSlot:
    lock: Lock = field(default_factory=Lock)
    model: Any = None
    version: Hashable = None


_slots: OrderedDict[Hashable, _CacheSlot] = OrderedDict()  # The last was used most recently.
_slots_lock = Lock()


def cached_model(
    load: Callable[[*Arguments], Loaded], *arguments: *Arguments, version: Hashable = None
) -> Loaded:
    """Call `load(*arguments)` once, and again only when `version` changes.

    `load` is part of the key, so it must be a class or a module's function, not a new lambda.
    Threads that want the same model wait for one load. Those that want another do not wait.
    """
    key = load, arguments
    with _slots_lock:
        slot = _slots.setdefault(key, _CacheSlot())
        _slots.move_to_end(key)
    with slot.lock:
        if slot.model is None or slot.version != version:
            slot.model = None  # Free the old version before the new one needs the memory.
            try:
                slot.model, slot.version = load(*arguments), version
            finally:
                _settle(key, slot)
        model: Loaded = slot.model
        return model


def folder_version(folder: Path) -> Hashable:
    """A `version` that changes when one of the model's files does."""
    return tuple((file, file.stat().st_mtime_ns) for file in wanted_files(folder))


def _settle(key: Hashable, slot: _CacheSlot) -> None:
    """Evict only after a load has succeeded, so that a bad name pushes no model out."""
    with _slots_lock:
        if slot.model is None:
            _slots.pop(key, None)
            return
        _slots[key] = slot
        while len(_slots) > MAX_LOADED:
            _slots.popitem(last=False)
