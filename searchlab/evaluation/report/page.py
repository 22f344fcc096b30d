"""Put the report together."""

import base64
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from searchlab.evaluation import losses, result_tables
from searchlab.evaluation.comparison_data import ComparisonData, RankerResult
from searchlab.evaluation.report import charts
from searchlab.evaluation.report.elements import Content, Markup, tag
from searchlab.evaluation.verdict import count_queries
from searchlab.files import write_whole
from searchlab.messages import shortened

_DIGITS = 9  # A smaller difference is a rounding error, and a tie.
_OPENING_CHARACTERS = 200
_MEANINGS = {
    losses.NOT_INDEXED: "It is judged, but the index does not have it.",
    losses.NO_SHARED_WORD: "It has no word of the query, and the stage that lost it goes by words.",
    losses.UNMATCHED: "The index's own query does not find it, for its words or for a filter.",
    losses.BELOW_DEPTH: "The first stage ranked it too low to be a candidate.",
    losses.TRUNCATED: "The model read only its start, and the rest matches better.",
    losses.DEMOTED: "It was a candidate, and the reranker moved it down.",
    losses.OUTRANKED: "It was recalled, and no stage lifted it into the top 10.",
}


def write_report(path: Path, comparison: ComparisonData) -> None:
    style = _asset("shared.css") + _asset("report.css")
    script = _asset("lists.js") + _asset("report.js")
    # No text can end the script that holds the data, and nothing else may run or be fetched.
    data = json.dumps(_query_data(comparison), separators=(",", ":")).replace("<", "\\u003c")
    policy = f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'"
    head = tag(
        "head",
        Markup('<meta charset="utf-8">'),
        Markup('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        Markup(f'<meta http-equiv="Content-Security-Policy" content="{policy}">'),
        tag("title", f"Rankers compared on {comparison.evidence.index_name}"),
        tag("style", Markup(style)),
    )
    body = tag(
        "body",
        tag("main", _sections(comparison)),
        tag("script", Markup(data), type="application/json", id="data"),
        tag("script", Markup(script)),
    )
    page = f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"
    write_whole(path, [page.encode(errors="replace").decode()])


def _query_data(comparison: ComparisonData) -> dict[str, Any]:
    """Each query's lists, which the script shows on demand. Hits are places in `documents`."""
    evidence, metric = comparison.evidence, comparison.metric
    places: dict[str, int] = defaultdict(lambda: len(places))
    losses_of = defaultdict(list)
    for column, result in enumerate(comparison.rankers):
        for loss in result.losses:
            losses_of[loss.query, column].append(loss)
    agreement = {dispute.query: dispute.rank_biased_overlap for dispute in comparison.disputed}
    queries: list[dict[str, Any]] = []
    for query, text in evidence.queries.items():
        grades, lists = evidence.judgments.get(query, {}), []
        ranks = {key: rank for rank, key in enumerate(evidence.trials[0].run[query].ids, 1)}
        for column, trial in enumerate(evidence.trials):
            score = comparison.rankers[column].per_query[metric][query] if metric else None
            hits = [[places[key], grades.get(key), ranks.get(key)] for key in trial.top(query)]
            lost = [
                [places[loss.document], grades[loss.document], loss.rank, loss.reason]
                for loss in sorted(losses_of[query, column], key=lambda loss: loss.rank or 1e9)
            ]
            lists.append({"score": score, "hits": hits, "lost": lost})
        queries.append(
            {"id": query, "text": text, "agreement": agreement.get(query), "lists": lists}
        )
        if by_model := evidence.by_model.get(query):
            queries[-1]["modelLabelled"] = [places[key] for key in grades if key in by_model]
    documents = []
    for key in places:
        opening = evidence.openings.get(key, ("", ""))
        documents.append([key, *(shortened(part, _OPENING_CHARACTERS) for part in opening)])
    names = [result.ranker for result in comparison.rankers]
    return {"metric": metric, "rankers": names, "queries": queries, "documents": documents}


def _sections(comparison: ComparisonData) -> Iterator[Markup]:
    evidence = comparison.evidence
    facts = f"{evidence.documents:,} documents, {count_queries(comparison.queries)}"
    subject = "Rankers compared on ", tag("b", evidence.index_name), f" · {facts}"
    eyebrow = tag("p", subject, class_="eyebrow")
    warnings = [tag("p", caveat, class_="warning") for caveat in _caveats(comparison)]
    estimate = _note(comparison.full_embed.note) if comparison.full_embed else None
    yield tag("header", eyebrow, tag("h1", comparison.verdict), warnings, estimate)
    scores = _table(result_tables.scores(comparison), range(len(comparison.rankers)))
    yield _section(comparison.labelled("Scores") if comparison.metric else "Times", scores)
    if comparison.metric:
        yield from _judged_sections(comparison, comparison.metric)
    elif comparison.agreement:
        table = result_tables.agreement(comparison)
        note = "Rank-biased overlap counts agreement near the top for more."
        yield _section(table.title, _table(table), _note(note))
    no_script = tag("noscript", _note("The lists need JavaScript."))
    yield _section(comparison.labelled("Query by query"), no_script, tag("div", id="queries"))
    settings = map(_settings, comparison.rankers)
    yield _section("How this was made", settings, _note(_method(comparison)))


def _judged_sections(comparison: ComparisonData, metric: str) -> Iterator[Markup]:
    results = comparison.rankers
    if len(results) > 1:
        tested = [result.difference for result in results if result.difference]
        plots = [charts.interval(gain, tested, place) for place, gain in enumerate(tested, 1)]
        table = result_tables.differences(comparison)
        test = "sequential test" if comparison.sequential else "t-test"
        note = (
            f"A filled dot is a difference that a paired {test} finds, after Holm's correction, at "
            "the 5% level. Each bar below is a query; choose one to see its lists."
        )
        rows = _table(table, range(1, len(results)), plots)
        figures = tag("div", _query_charts(comparison, metric), class_="figures")
        yield _section(table.title, rows, _note(note), figures)
    if latency := charts.quality_and_latency(results, metric):
        note = "The dot is the median time, and the line runs to the 95th percentile."
        latency = _figure("Quality against latency", latency, _note(note))
    names = [_name(place, result.ranker) for place, result in enumerate(results)]
    legend = tag("p", names, class_="legend")
    recall = _figure("Recall against depth", charts.recall_and_depth(results), legend)
    figures = tag("div", latency, recall, class_="figures")
    yield _section(comparison.labelled("Cost and reach"), figures)
    meanings = [(losses.HEADINGS[reason], _MEANINGS[reason]) for reason in results[0].lost]
    meanings.append(("ceiling", f"Its {metric}, had it put its candidates in perfect order."))
    yield _section(
        comparison.labelled("Why relevant documents missed the top 10"),
        _table(result_tables.reasons(comparison), range(len(results))),
        tag("dl", [tag("div", tag("dt", word), tag("dd", text)) for word, text in meanings]),
    )


def _query_charts(comparison: ComparisonData, metric: str) -> Iterator[Markup]:
    results, queries = comparison.rankers, comparison.evidence.queries
    first, *others = (list(result.per_query[metric].values()) for result in results)
    gains = [
        [round(score - base, _DIGITS) for score, base in zip(row, first, strict=True)]
        for row in others
    ]
    extent = max(abs(gain) for row in gains for gain in row)
    for place, row in enumerate(gains, 1):
        chart = charts.query_differences(row, extent, queries, metric, place)
        largest = list(charts.largest_differences(row, extent, queries, place))
        same = None if largest else _note("It ties on every query.")
        overview = tag("div", chart, class_="overview")
        yield _figure(_name(place, results[place].ranker), overview, largest, same)


def _table(
    table: result_tables.ResultTable, places: Sequence[int] = (), plots: Sequence[Markup] = ()
) -> Markup:
    """With `places`, the rows are those rankers'. With `plots`, each row has one after its name."""

    def cell(value: result_tables.Cell, heading: str) -> Markup:
        """On a phone a row is a block, where each cell has its heading."""
        if isinstance(value, str):
            return tag("td", value, data_heading=heading)
        text = tag("b", value.text) if value.is_strong else value.text
        return tag("td", text, class_="figure", data_heading=heading)

    header = [
        tag("th", name, scope="col", class_="figure" if table.is_numeric(column) else None)
        for column, name in enumerate(table.header)
    ]
    rows = [list(map(cell, row, table.header)) for row in table.rows]
    for row, cells, place in zip(rows, table.rows, places, strict=False):
        row[0] = tag("th", _name(place, str(cells[0])), scope="row")
    for row, plot in zip([header, *rows], [None, *plots] if plots else [], strict=False):
        row.insert(1, tag("td", plot, class_="plot"))
    body = tag("tbody", [tag("tr", row) for row in rows])
    return tag("div", tag("table", tag("thead", tag("tr", header)), body), class_="scrolls")


def _caveats(comparison: ComparisonData) -> Iterator[str]:
    yield from comparison.caveats
    if comparison.absent_queries:
        yield f"Judged, but not among the queries, and left out: {comparison.absent_queries:,}."
    if comparison.absent_documents:
        yield f"Judged, but not in the index, and so missed: {comparison.absent_documents:,}."


def _settings(result: RankerResult) -> Markup:
    models = [
        f"{model['model']} at {(model['revision'] or model['fingerprint'])[:10]}"
        for model in result.settings.get("models", ())
    ]
    summary = tag("b", result.ranker), " ", tag("span", ", ".join(models), class_="quiet")
    details = tag("pre", json.dumps(result.settings, indent=2))
    return tag("details", tag("summary", summary), details, class_="settings")


def _method(comparison: ComparisonData) -> str:
    timing = "Times are for one query at a time, with the models loaded."
    if not comparison.metric:
        return f"Made by searchlab. {timing}"
    tuned = any("tuning" in result.settings for result in comparison.rankers)
    return (
        "Made by searchlab. Metrics are by ir_measures, over the queries with a relevant document; "
        "an unjudged hit counts as not relevant, so a low judged@10 can hide a good ranker. "
        + "A tuned row scores each query with settings that were fitted on other queries. " * tuned
        + timing
    )


def _section(title: str, *content: Content) -> Markup:
    return tag("section", tag("h2", title), content)


def _figure(caption: Content, *content: Content) -> Markup:
    return tag("figure", tag("figcaption", caption), content)


def _note(text: str) -> Markup:
    return tag("p", text, class_="note")


def _name(place: int, ranker: str) -> Markup:
    return tag("span", ranker, class_=f"ranker {charts.colour(place)}")


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
