"""The table of kinds, and one run of `train` from the plan to the saved model."""

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from typing import Any, NamedTuple

from searchlab.errors import UsageError
from searchlab.training.kinds import (
    train_autoencoder,
    train_bert,
    train_classifier,
    train_elmo,
    train_gpt,
    train_qa,
    train_retriever,
    train_tagger,
    train_translator,
    train_ulmfit,
    train_word2vec,
)
from searchlab.training.session import Plan, Session, Verdict
from searchlab.training.shapes import choose_shape, shape_names
from searchlab.training.stage import StageReport
from searchlab.training.train_request import Job, Optimising, apply_settings, check_names
from searchlab.training.trainer import DivergedError, Trainer

log = logging.getLogger(__name__)


class Kind(NamedTuple):
    defaults: Callable[[Job], Optimising]
    plan: Callable[[Session, Any], Plan]
    shapes: dict[str, str]  # for each --arch, the default first, its row of SHAPES
    is_labelled: bool = False  # Its data is examples, where that of the others is documents.


_TABLES = dict.fromkeys(("lstm", "gru", "rnn", "cnn", "bert"), "static")
_TRANSLATORS = {"transformer": "transformer", "rnn": "recurrent", "cnn": "recurrent"}


KINDS = {
    "retriever": Kind(
        train_retriever.defaults,
        train_retriever.plan,
        {own: own for own in ("bert", "elmo", "static")},
    ),
    "bert": Kind(train_bert.defaults, train_bert.plan, {"bert": "bert"}),
    "elmo": Kind(train_elmo.defaults, train_elmo.plan, {"elmo": "elmo"}),
    "word2vec": Kind(
        lambda _: train_word2vec.Options(),
        train_word2vec.plan,
        {"skipgram": "static", "cbow": "static"},
    ),
    "classifier": Kind(train_classifier.defaults, train_classifier.plan, _TABLES, True),
    "tagger": Kind(
        train_tagger.defaults,
        train_tagger.plan,
        {own: "static" for own in _TABLES if own != "cnn"},
        True,
    ),
    "qa": Kind(train_qa.defaults, train_qa.plan, {"bert": "static"}, True),
    "translator": Kind(train_translator.defaults, train_translator.plan, _TRANSLATORS, True),
    "autoencoder": Kind(train_autoencoder.defaults, train_autoencoder.plan, _TRANSLATORS),
    "gpt": Kind(train_gpt.defaults, train_gpt.plan, {"gpt": "gpt"}),
    "ulmfit": Kind(train_ulmfit.defaults, train_ulmfit.plan, {"awd-lstm": "awd-lstm"}, True),
}


@dataclass(frozen=True)
class TrainReport:
    path: str
    steps: int
    tokens: int
    seconds: float
    stages: list[StageReport]
    # What was measured on the data that was kept aside, before and after.
    measure: str
    before: float
    after: float


def choose_options(job: Job) -> Optimising:
    """This checks the job before any work."""
    if job.kind not in KINDS:
        raise UsageError(f"There is no kind '{job.kind}', only {', '.join(KINDS)}.")
    kind = KINDS[job.kind]
    if job.arch not in (None, *kind.shapes):
        raise UsageError(
            f"The --arch of {job.kind} is {' or '.join(kind.shapes)}, not '{job.arch}'."
        )
    if job.queries and job.kind != "retriever":
        raise UsageError("--queries and --qrels are for a retriever.")
    if job.target_field and not kind.is_labelled:
        raise UsageError(f"{job.kind} learns from text alone, so it takes no --target-field.")
    defaults = kind.defaults(job)
    row = kind.shapes[job.arch or next(iter(kind.shapes))]
    shape = [] if job.parent else shape_names(row)
    check_names(job.settings, [*(field.name for field in fields(defaults)), *shape])
    if job.parent and (unused := {"tokenizer", "vectors"} & set(job.settings)):
        raise UsageError(f"The model of --from has its own {unused.pop()}.")
    if shape:
        choose_shape(row, job)
    return apply_settings(defaults, job.settings)


def run(session: Session, options: Optimising, trainer: Trainer) -> TrainReport:
    kind = KINDS[session.job.kind]
    if not kind.is_labelled:  # Now, while all the processes are here to wait for it.
        _ = session.corpus, session.dev_corpus
    plan = kind.plan(session, options)
    try:
        trainer.fit(plan.model, plan.stages)
    except DivergedError:
        if session.space.has_model:  # The one that was here before is the last good one.
            session.space.discard()
        else:
            _publish(session, options, trainer, plan)
        raise
    return _publish(session, options, trainer, plan)


def _publish(session: Session, options: Optimising, trainer: Trainer, plan: Plan) -> TrainReport:
    stages, last = trainer.reports, trainer.reports[-1]
    verdict = Verdict(
        f"validation loss of the {last.name} stage", last.before, last.best, last.best < last.before
    )
    if measure := plan.stages[len(stages) - 1].measure:
        both = zip(plan.stages, stages, strict=False)
        before = next(report.before for stage, report in both if stage.measure == measure)
        verdict = Verdict(measure, before, last.best, last.best < before)
    if plan.judge:
        with trainer.evaluating(plan.model):
            verdict = plan.judge()
    steps, tokens = sum(own.steps for own in stages), sum(own.tokens for own in stages)
    report = TrainReport(
        str(session.space.folder), steps, tokens, trainer.seconds, stages, *verdict[:3]
    )
    record = {"job": asdict(session.job), "settings": asdict(options), "report": asdict(report)}
    session.space.publish(plan.save, record)
    if steps and not verdict.has_helped:
        log.warning("Training did not help the %s.", verdict.measure)
    return report
