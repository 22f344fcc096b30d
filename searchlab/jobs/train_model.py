"""The job behind `train`: plan the stages, run them, and publish the model with its report."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from searchlab.checkpoints.names import full_name
from searchlab.checkpoints.training_record import (
    DOCUMENTS,
    Checksums,
    checksums,
    learnt_documents,
    read_record,
)
from searchlab.errors import SearchlabError, UsageError
from searchlab.files import expand_home
from searchlab.ingest.examples import Fields
from searchlab.ingest.frames import is_frame
from searchlab.ingest.reader_options import ReaderArguments
from searchlab.jobs.training_corpus import open_corpus
from searchlab.store.location import locate_data
from searchlab.training.context import Improvement, TrainingContext, TrainingPlan
from searchlab.training.kind_table import KINDS, choose_options
from searchlab.training.process_group import join_processes
from searchlab.training.stage import StageReport
from searchlab.training.train_request import TrainerOptions, TrainRequest
from searchlab.training.trainer import DivergedError, Trainer
from searchlab.training.workspace import open_workspace

log = logging.getLogger(__name__)

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class TrainReport:
    path: str
    steps: int
    tokens: int
    seconds: float
    stages: list[StageReport]
    # What was measured on the validation data, before and after.
    measure: str
    before: float
    after: float


def train(
    kind: str,
    *data: FilePath,
    output: FilePath,
    arch: str | None = None,
    size: str | None = None,
    start_from: FilePath | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    dev: FilePath | None = None,
    source_fields: Sequence[str] | None = None,
    target_field: str | None = None,
    queries: FilePath | None = None,
    qrels: FilePath | None = None,
    settings: Mapping[str, object] | None = None,
    device: str = "auto",
    compile: bool = False,
    replace: bool = False,
    **reading: Unpack[ReaderArguments],
) -> TrainReport:
    """Train a model on sources, an index or labelled files, into the folder `output`.

    The same call resumes a run that was killed. The default budget is five minutes.
    """
    if not data:
        raise UsageError("Name the data to train on: files, folders or an index.")
    if any(map(is_frame, (*data, dev, queries, qrels))):  # A run that resumes reads them again.
        raise UsageError("train reads files; save the frame with `to_parquet`, and name that file.")
    fields = Fields.of(source_fields, target_field)
    request = TrainRequest(
        kind,
        tuple(map(locate_data, data)),
        arch=arch,
        size=size,
        parent=_parent(start_from),
        minutes=minutes,
        steps=steps,
        seed=seed,
        dev=None if dev is None else locate_data(dev),
        source_fields=fields.sources or None,
        target_field=fields.target or None,
        queries=None if queries is None else locate_data(queries),
        qrels=None if qrels is None else locate_data(qrels),
        settings={name: str(value) for name, value in (settings or {}).items()},
        reading={name: value for name, value in reading.items() if value is not None},
    )
    options, folder = choose_options(request), expand_home(output).absolute()
    try:
        with (
            join_processes(device) as processes,
            open_workspace(folder, request, replace, processes) as workspace,
        ):
            options = options.on_device(processes.device.type, request)
            trainer = Trainer(request, options, workspace, compile)
            context = TrainingContext(request, workspace, partial(open_corpus, workspace, request))
            return _fit(context, options, trainer)
    except OSError as error:
        raise SearchlabError(f"Cannot write {folder}: {error.strerror or error}.") from error


def _fit(context: TrainingContext, options: TrainerOptions, trainer: Trainer) -> TrainReport:
    kind = KINDS[context.request.kind]
    if not kind.is_labelled:  # Index the data now, while every process is here to wait for it.
        _ = context.corpus, context.dev_corpus
    context.seed_layers()  # A parent model may lack some of the layers that training needs.
    plan = kind.plan(context, options)
    try:
        trainer.fit(plan.model, plan.stages)
    except DivergedError:
        if context.workspace.has_model:  # The one that was here before is the last good one.
            context.workspace.discard()
        else:
            _publish(context, options, trainer, plan)
        raise
    return _publish(context, options, trainer, plan)


def _publish(
    context: TrainingContext, options: TrainerOptions, trainer: Trainer, plan: TrainingPlan
) -> TrainReport:
    stages, workspace = trainer.reports, context.workspace
    with trainer.evaluating(plan.model):
        result = plan.evaluate() if plan.evaluate else _validation_change(plan, stages)
    steps, tokens = sum(stage.steps for stage in stages), sum(stage.tokens for stage in stages)
    report = TrainReport(str(workspace.folder), steps, tokens, trainer.seconds, stages, *result[:3])
    record = {"job": asdict(context.request), "settings": asdict(options), "report": asdict(report)}
    text_bytes, documents = _learnt(context)

    def save(folder: Path) -> None:
        plan.save(folder)
        if documents is not None:
            np.save(folder / DOCUMENTS, documents)

    workspace.publish(save, record | {"text_bytes": text_bytes})
    if steps and not result.has_helped:
        log.warning("Training did not help the %s.", result.measure)
    return report


def _learnt(context: TrainingContext) -> tuple[int | None, Checksums | None]:
    """The most text that the model has learnt from, in bytes, and its documents, if known.

    Its parent has often learnt the same text.
    """
    request, size = context.request, 0
    earlier: Checksums | None = checksums([])
    earlier_size: int | None = 0
    if start := request.parent or request.settings.get("vectors"):
        earlier_size = read_record(Path(start)).get("text_bytes")
        earlier = learnt_documents(Path(start))
    if KINDS[request.kind].is_labelled or earlier_size is None:
        return None, None

    def texts() -> Iterator[str]:
        nonlocal size
        for _, title, text in context.corpus.texts():
            size += len(f"{title} {text}".encode())
            yield text

    documents = checksums(texts())
    return max(earlier_size, size), None if earlier is None else np.union1d(earlier, documents)


def _validation_change(plan: TrainingPlan, reports: list[StageReport]) -> Improvement:
    """Over the last stage that ran, and any before it that share its measure."""
    measures, last = [stage.measure for stage in plan.stages], reports[-1]
    measure = measures[len(reports) - 1]
    first = reports[measures.index(measure)] if measure else last
    name = measure or f"validation loss of the {last.name} stage"
    return Improvement(name, first.before, last.best, last.best < first.before)


def _parent(given: FilePath | None) -> str | None:
    if given is None:
        return None
    return str(Path(given).resolve()) if Path(given).is_file() else full_name(given)
