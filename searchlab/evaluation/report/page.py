"""Put the report together."""

import base64
import hashlib
import json
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

from searchlab.evaluation import losses, result_tables
from searchlab.evaluation.comparison_data import ComparisonData, RankerResult
from searchlab.evaluation.report import charts
from searchlab.evaluation.report.elements import Content, Markup, tag
from searchlab.evaluation.report.query_lists import query_data
from searchlab.evaluation.verdict import count_queries
from searchlab.files import write_whole

_DIGITS = 9  # A smaller difference is a rounding error, and a tie.
_MEANINGS = {
    losses.NOT_INDEXED: "It is judged, but the index does not have it.",
    losses.NO_SHARED_WORD: "It has no word of the query, and the stage that lost it goes by words.",
    losses.BELOW_DEPTH: "The first stage ranked it too low to be a candidate.",
    losses.TRUNCATED: "The model read only its start, and the rest matches better.",
    losses.DEMOTED: "It was a candidate, and the reranker moved it down.",
    losses.OUTRANKED: "It was recalled, and no stage lifted it into the top 10.",
}


def write_report(path: Path, comparison: ComparisonData) -> None:
    style = _asset("shared.css") + _asset("report.css")
    script = _asset("lists.js") + _asset("report.js")
    # No text can end the script that holds the data, and nothing else may run or be fetched.
    data = json.dumps(query_data(comparison), separators=(",", ":")).replace("<", "\\u003c")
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


def _sections(comparison: ComparisonData) -> Iterator[Markup]:
    evidence = comparison.evidence
    facts = f"{evidence.documents:,} documents, {count_queries(comparison.queries)}"
    yield tag(
        "header",
        tag(
            "p",
            "Rankers compared on ",
            tag("b", evidence.index_name),
            f" · {facts}",
            class_="eyebrow",
        ),
        tag("h1", comparison.verdict),
        [tag("p", caveat, class_="warning") for caveat in _caveats(comparison)],
    )
    scores = _table(result_tables.scores(comparison), range(len(comparison.rankers)))
    yield _section("Scores" if comparison.metric else "Times", scores)
    if comparison.metric:
        yield from _judged_sections(comparison, comparison.metric)
    if comparison.agreement and not comparison.metric:
        note = "Rank-biased overlap counts agreement near the top for more."
        yield _section(
            "Agreement on the top 10", _table(result_tables.agreement(comparison)), _note(note)
        )
    yield _section(
        "Query by query",
        tag("noscript", _note("The lists need JavaScript.")),
        tag("div", id="queries"),
    )
    yield _section(
        "How this was made", map(_settings, comparison.rankers), _note(_method(comparison))
    )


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
        figures = tag("div", _query_charts(comparison, metric), class_="figures")
        yield _section(
            table.title, _table(table, range(1, len(results)), plots), _note(note), figures
        )
    legend = tag(
        "p", [_name(place, result.ranker) for place, result in enumerate(results)], class_="legend"
    )
    latency = charts.quality_and_latency(results, metric)
    figures = tag(
        "div",
        latency
        and _figure(
            "Quality against latency",
            latency,
            _note("The dot is the median time, and the line runs to the 95th percentile."),
        ),
        _figure("Recall against depth", charts.recall_and_depth(results), legend),
        class_="figures",
    )
    yield _section("Cost and reach", figures)
    meanings = [(result_tables.HEADINGS[reason], text) for reason, text in _MEANINGS.items()]
    meanings.append(("ceiling", f"Its {metric}, had it put its candidates in perfect order."))
    yield _section(
        "Why relevant documents missed the top 10",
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
    summary = tag(
        "summary", tag("b", result.ranker), " ", tag("span", ", ".join(models), class_="quiet")
    )
    return tag(
        "details", summary, tag("pre", json.dumps(result.settings, indent=2)), class_="settings"
    )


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
