"""The table of tasks, and how to tell which of them a model's folder is for."""

from typing import Any, TypeVar

import torch

from searchlab.checkpoints.hub import fetch_model
from searchlab.checkpoints.model_cache import cached_model, folder_version
from searchlab.checkpoints.model_files import read_json, reading_settings
from searchlab.checkpoints.names import short_name
from searchlab.checkpoints.refusals import refuse_misread
from searchlab.checkpoints.sentence_modules import list_modules
from searchlab.encoders.hardware import choose_device, needing_memory, stop_between_layers
from searchlab.errors import UsageError
from searchlab.ingest.examples import Fields
from searchlab.models.architectures import TASK_KEY, check_format
from searchlab.models.weight_files import require_weights
from searchlab.tasks.answerer import Answerer
from searchlab.tasks.classifier import Classifier
from searchlab.tasks.language_model import LanguageModel
from searchlab.tasks.tagger import Tagger
from searchlab.tasks.task import Task, TaskFolder
from searchlab.tasks.translator import Translator

Wanted = TypeVar("Wanted", bound=Task)

TASKS: dict[str, type[Task]] = {
    task.kind: task for task in (Classifier, Tagger, Answerer, Translator, LanguageModel)
}
# By the end of a published model's architecture.
_PUBLISHED = {
    "ForSequenceClassification": "classifier",
    "ForTokenClassification": "tagger",
    "ForQuestionAnswering": "qa",
    "GPT2LMHeadModel": "gpt",
}


def kind_of(config: dict[str, Any]) -> str | None:
    architecture = "".join((config.get("architectures") or [])[:1])
    published = (kind for end, kind in _PUBLISHED.items() if architecture.endswith(end))
    kind: str | None = config.get(TASK_KEY, {}).get("kind") or next(published, None)
    return kind


def load_task(name: str, wanted: type[Wanted]) -> Wanted:
    """A new copy, on the CPU. `name` is a full name."""
    path = fetch_model(name, for_task=True)
    refuse_misread(name, path)
    with reading_settings(name):
        network_folder = list_modules(path)[0].folder
        config = read_json(network_folder / "config.json")
        check_format(config, name)
        if (kind := kind_of(config)) not in TASKS:
            error = UsageError(f"The model {short_name(name)} only embeds text, and has no head.")
            kinds = "`train classifier`, `tagger`, `qa` or `ulmfit`"
            raise error.with_hint(f"{kinds} adds one, given the model as `start_from=...`.")
        require_weights(name, network_folder)
        folder = TaskFolder(name, path, config)
        task = TASKS[kind].load(folder)
        sources, target = folder.recorded.get("fields", Fields())
        task.fields = Fields(tuple(sources), target)
    return _require_kind(wanted, task, name)


def _require_kind(wanted: type[Wanted], task: Task, name: str) -> Wanted:
    if not isinstance(task, wanted):
        raise UsageError(
            f"The model {name} is a {task.kind} model, and this takes a {wanted.kind}."
        )
    return task


def open_task(name: str, wanted: type[Wanted], device: str = "auto") -> Wanted:
    """A shared copy, on the device. It stays loaded until its files change."""
    chosen, version = choose_device(device), folder_version(fetch_model(name, for_task=True))
    return _require_kind(wanted, cached_model(_load_on, name, chosen, version=version), name)


def _load_on(name: str, device: torch.device) -> Task:
    task = load_task(name, Task)  # type: ignore[type-abstract]
    stop_between_layers(task.module)
    with needing_memory(name, device):
        task.module.to(device)
    return task
