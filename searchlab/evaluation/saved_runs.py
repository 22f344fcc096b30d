"""Save a comparison's runs, so that trec_eval can check its figures."""

import json
import logging
import re
from pathlib import Path

from searchlab.errors import SearchlabError
from searchlab.evaluation.comparison_data import ComparisonData
from searchlab.evaluation.runs import refuse_spaces, trec_text
from searchlab.files import write_whole
from searchlab.ingest.pool_marks import PoolMark, query_hash

log = logging.getLogger(__name__)

QRELS = "compared.qrels"
SAVED_FILE = re.compile(r"[0-9]+-.*\.(run|json)|compared\.qrels")


def save_runs(folder: Path, comparison: ComparisonData) -> list[Path]:
    evidence = comparison.evidence
    judged = {query: evidence.judgments[query] for query in evidence.queries if comparison.metric}
    graded = {query: list(grades) for query, grades in judged.items()}
    for ids in (graded, *(trial.ids() for trial in evidence.trials)):
        refuse_spaces(ids, "the report and `format='json'` can")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SearchlabError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    paths = []
    for place, (trial, result) in enumerate(
        zip(evidence.trials, comparison.rankers, strict=True), 1
    ):
        stem = f"{place}-{re.sub(r'[^A-Za-z0-9.=]+', '-', trial.name).strip('-.')[:80]}"
        paths.append(folder / f"{stem}.run")
        write_whole(paths[-1], trec_text(trial.run, trial.name))
        record = {"ranker": trial.name, "metrics": result.metrics} | trial.settings
        write_whole(folder / f"{stem}.json", [json.dumps(record, indent=2), "\n"])
    if judged:
        specs = [trial.spec for trial in evidence.trials if trial.spec]
        marks = {
            query: PoolMark(query_hash(text), specs) if evidence.is_pooled else 0
            for query, text in evidence.queries.items()
        }
        lines = (
            f"{query} {marks[query]} {key} {grade}\n"
            for query in judged
            for key, grade in judged[query].items()
        )
        write_whole(folder / QRELS, lines)
    stale = {path for path in folder.glob("*.run") if SAVED_FILE.fullmatch(path.name)} - set(paths)
    if stale:
        log.warning("%s is from an earlier comparison, and was left as it is.", min(stale))
    return paths
