"""The job behind `train`. Text comes from an index, which is made for the purpose if need be."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from searchlab.arrays import Longs
from searchlab.checkpoints.names import given_name
from searchlab.errors import SearchlabError, UsageError
from searchlab.files import expand_home
from searchlab.index import FilePath, Index
from searchlab.ingest.examples import Fields
from searchlab.ingest.reader_options import ReaderArguments, ReaderOptions
from searchlab.store.catalog import CATALOG
from searchlab.store.location import locate_data
from searchlab.store.snapshot import Reader, Snapshot
from searchlab.training.kind_table import TrainReport, choose_options, run
from searchlab.training.process_group import join_team
from searchlab.training.session import Session
from searchlab.training.tokens import Text
from searchlab.training.train_request import Job
from searchlab.training.trainer import Trainer
from searchlab.training.workspace import Workspace, open_workspace

_PAGE = 256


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
    fields = Fields.of(source_fields, target_field)
    job = Job(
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
    options, folder = choose_options(job), expand_home(output).absolute()
    try:
        with join_team(device) as team, open_workspace(folder, job, replace, team) as space:
            trainer = Trainer(job, options, team, space.checkpoint, space.loss_log, compile)
            return run(Session(job, space, partial(_corpus, space, job)), options, trainer)
    except OSError as error:
        raise SearchlabError(f"Cannot write {folder}: {error.strerror or error}.") from error


class _IndexCorpus:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._reader = Reader(folder)
        self.analyzer = self._reader.read(lambda snapshot: snapshot.analyzer)

    def texts(self) -> Iterator[Text]:
        """In the order of their ids, so that an index's history does not change the model."""
        numbers = self._reader.read(_text_numbers)
        for start in range(0, len(numbers), _PAGE):
            page = partial(Snapshot.documents, numbers=numbers[start : start + _PAGE])
            yield from ((own.id, own.title, own.text) for own in self._reader.read(page))

    def search(self, queries: Sequence[str], k: int) -> list[list[str]]:
        return [ranking.ids for ranking in Index(self._folder).search_many(queries, k, "bm25")]


def _text_numbers(snapshot: Snapshot) -> Longs:
    numbers = np.array(snapshot.summary.numbers)
    return numbers if snapshot.pictures is None else numbers[~snapshot.pictures[:-1]]


def _corpus(space: Workspace, job: Job, name: str, data: Sequence[str]) -> _IndexCorpus:
    if any(Path(path, CATALOG).exists() for path in data):
        if len(data) > 1:
            raise UsageError("An index must be the only data.")
        return _IndexCorpus(Path(data[0]))

    def build(folder: Path) -> None:
        for number, path in enumerate(data):
            # Ids matter only to judgments, and unrelated files may well share them.
            reading: dict[str, Any] = (
                {"id_prefix": f"{number}/"} if number and not job.qrels else {}
            )
            reading |= {"text_fields": job.source_fields} | job.reading
            if space.folder.is_relative_to(path):
                own = glob.escape(str(space.folder.relative_to(path)))
                reading["exclude"] = [*ReaderOptions().updated(reading).exclude, f"/{own}/"]
            Index(folder).update(path, **reading)

    return _IndexCorpus(space.prepared(name, build))


def _parent(given: FilePath | None) -> str | None:
    if given is None:
        return None
    return str(Path(given).resolve()) if Path(given).is_file() else given_name(given)
