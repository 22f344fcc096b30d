"""The folder in which a model is trained. The model appears in it only once it is complete."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from searchlab.checkpoints.model_files import UNFINISHED, read_json
from searchlab.checkpoints.training_record import RECORD, read_record
from searchlab.errors import SearchlabError
from searchlab.files import sync, write_whole
from searchlab.models.architectures import FORMAT_KEY, MODEL_FORMAT
from searchlab.models.weight_files import WEIGHTS
from searchlab.training.process_group import ProcessGroup
from searchlab.training.train_request import TrainRequest

_BATCH_SETTINGS = ("batch_tokens", "accumulate")  # A run may resume with other values of these.


class Workspace:
    def __init__(self, folder: Path, processes: ProcessGroup) -> None:
        self.folder = folder
        self.work = folder / UNFINISHED
        self.checkpoint = self.work / "checkpoint.safetensors"
        self.loss_log = self.work / "loss.jsonl"
        self.processes = processes

    @property
    def has_model(self) -> bool:
        return (self.folder / WEIGHTS).exists()

    def discard(self) -> None:
        self.processes.on_leader(lambda: shutil.rmtree(self.work))

    def prepared(self, name: str, make: Callable[[Path], object]) -> Path:
        """A folder that the leader fills once with `make`, and that a resumed run finds again."""
        folder = self.work / name

        def make_whole() -> None:
            if not folder.exists():
                self._draft(make).rename(folder)

        self.processes.on_leader(make_whole)
        return folder

    def publish(self, save: Callable[[Path], object], record: dict[str, Any]) -> None:
        """The old weights go first and the new ones come last, so nobody loads a mixture."""

        def move_into_place() -> None:
            draft = self._draft(save)
            shutil.copy(self.loss_log, draft)
            (self.folder / WEIGHTS).unlink(missing_ok=True)
            names = sorted((path.name for path in draft.iterdir()), key=lambda n: n == WEIGHTS)
            for name in {*read_json(self.folder / RECORD, {}).get("files", ()), *names}:
                _remove(self.folder / Path(name).name)
            files = {FORMAT_KEY: MODEL_FORMAT, "files": names}
            (self.folder / RECORD).write_text(json.dumps(record | files, indent=2) + "\n")
            for name in names:
                (draft / name).rename(self.folder / name)
            sync(self.folder)
            (self.work / "job.json").unlink()

        self.processes.on_leader(move_into_place)
        self.discard()

    def _draft(self, make: Callable[[Path], object]) -> Path:
        draft = self.work / "draft"
        _remove(draft)
        draft.mkdir()
        make(draft)
        for path in draft.rglob("*"):
            sync(path)
        return draft


@contextmanager
def open_workspace(
    folder: Path, request: TrainRequest, replace: bool, processes: ProcessGroup
) -> Iterator[Workspace]:
    """A run that fails before it has learned anything leaves nothing behind."""
    workspace, existed = Workspace(folder, processes), folder.exists()
    with ExitStack() as stack:
        processes.on_leader(lambda: _claim(workspace, request, replace, stack))
        try:
            yield workspace
        except Exception:
            is_fruitless = workspace.work.exists() and not workspace.checkpoint.exists()
            if processes.is_leader and is_fruitless:
                shutil.rmtree(workspace.work)
                if not existed and not any(folder.iterdir()):
                    folder.rmdir()
            raise


def _claim(workspace: Workspace, request: TrainRequest, replace: bool, stack: ExitStack) -> None:
    folder, wanted = workspace.folder, json.loads(json.dumps(asdict(request)))
    is_ours = read_record(folder) or workspace.work.exists()
    if folder.exists() and not is_ours and (folder.is_file() or any(folder.iterdir())):
        raise SearchlabError(f"{folder} exists and was not made by `train`; choose another name.")
    earlier = read_json(workspace.work / "job.json", {})
    if not replace and workspace.has_model and not earlier:
        raise SearchlabError(
            f"{folder} holds a trained model; add `replace=True`, or choose another name."
        )
    workspace.work.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(workspace.work / "lock", timeout=0))
    except Timeout:
        raise SearchlabError(f"Another process is training {folder}.") from None
    if wanted == earlier:
        return
    if earlier and workspace.checkpoint.exists() and not replace:
        now, then = _without_batch_settings(wanted), _without_batch_settings(earlier)
        if not (differences := ", ".join(name for name in now if now[name] != then.get(name))):
            write_whole(workspace.work / "job.json", [json.dumps(wanted)])
            return
        raise SearchlabError(
            f"{folder} holds an unfinished run that differs in its {differences}; "
            "repeat its command to resume it, or add `replace=True`."
        )
    for path in workspace.work.iterdir():
        if path.name != "lock":
            _remove(path)
    write_whole(workspace.work / "job.json", [json.dumps(wanted)])


def _without_batch_settings(request: dict[str, Any]) -> dict[str, Any]:
    settings = request.get("settings", {}).items()
    return request | {"settings": {k: v for k, v in settings if k not in _BATCH_SETTINGS}}


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
