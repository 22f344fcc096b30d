"""Reading a query template, and filling it. What a cluster makes of it is tested beside this."""

import json

import pytest
from support import saved

from searchlab import SearchlabError
from searchlab.cluster.foreign.foreign_template import read_template

QUERY = {"match": {"text": "{{query}}"}}
AWKWARD = 'say "hi" \\ {{query}} }, "size": 0, \\1 \n é'


@pytest.mark.parametrize(
    "given",
    [
        QUERY,
        {"query": QUERY},
        {"query": QUERY, "size": "{{size}}", "from": 20, "highlight": {}, "sort": ["_score"]},
        {"query": {"match": {"text": "{{ query }}"}}, "post_filter": None},
        {"query": {"match": {"text": "{{{query}}}"}}},
        {"source": {"query": QUERY}, "params": {"query": "an example"}},
        {"source": json.dumps({"query": QUERY})},
        {"script": {"lang": "mustache", "source": {"query": QUERY}}},
        {"_id": "stored", "found": True, "script": {"source": json.dumps({"query": QUERY})}},
    ],
)
def test_each_form_gives_the_same_search(given):
    body = read_template(saved(json.dumps(given))).filled(AWKWARD)
    assert body == {"query": {"match": {"text": AWKWARD}}}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_is_read_as_windows_saves_it(encoding):
    text = '{\r\n"match": {"größe": "{{query}} é"}\r\n}\r\n'
    body = read_template(saved(text.encode(encoding))).filled("owl")
    assert body == {"query": {"match": {"größe": "owl é"}}}


def test_a_search_templates_params_fill_its_other_variables():
    query = {"match": {"text": {"query": "{{query}}", "boost": "{{boost}}", "operator": "{{op}}"}}}
    body = read_template({"source": query, "params": {"boost": 2, "op": "and"}}).filled("{{op}}")
    assert body["query"]["match"]["text"] == {"query": "{{op}}", "boost": "2", "operator": "and"}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("", "line 1: it is not JSON"),
        ('{"query":\n {"match": {"text": {{query}}}}}', "line 2: it is not JSON"),
        ('{"query": {}, "query": {}}', "the key 'query' twice"),
        ('{"min_score": NaN}', "NaN is not JSON"),
        ("[" * 100_000, "nested too deeply"),
        ([QUERY], "must be an {object}"),
        ({"query": "{{query}}"}, "must be an {object}"),
        ({"id": "stored", "params": {}}, "no `query`"),
        ({"match": {"text": "owl"}}, "no {{query}}"),
        ({"query": {"match_all": {}}, "suggest": {"text": "{{query}}"}}, "no {{query}}"),
        ({"match": {"text": "{{query_string}}"}}, "{{query_string}} has no value"),
        ({"match": {"text": "{{#q}}{{query}}{{/q}}"}}, "{{#q}} has no value"),
        ({"source": '{"size": {{size}}}'}, "only inside a string"),
        ({"query": QUERY, "sort": [{"year": "desc"}, "_score"]}, "begin with the score"),
        ({"query": QUERY, "sort": {"_score": "asc"}}, "begin with the score"),
        ({"query": QUERY, "terminate_after": 5}, "`terminate_after`"),
        ({"query": QUERY, "search_pipeline": "mine"}, "`search_pipeline`"),
        ({"match": {"{{query}}": "owl"}}, "the key '{{query}}'"),
        ({"script": {"script": {"source": "'{{query}}' == 'a'"}}}, "script.script.source"),
        ({"script_score": {"query": QUERY, "script": "{{query}}"}}, "script_score.script"),
        ({"regexp": {"match": {"value": "{{query}}"}}}, "regexp.match.value"),
        ({"query": QUERY, "derived": {"term": {"script": "{{query}}"}}}, "derived.term.script"),
        ({"wrapper": {"query": "{{query}}"}}, "wrapper.query"),
        ({"terms": {"tag": {"index": "{{query}}", "id": "1", "path": "a"}}}, "terms.tag.index"),
        ({"multi_match": {"query": "owl", "fields": ["{{query}}"]}}, "multi_match.fields"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_template_is_refused_by_its_cause(given, cause):
    path = saved(given if isinstance(given, str) else json.dumps(given), "mine.json")
    with pytest.raises(SearchlabError, match=r"mine\.json") as caught:
        read_template(path)
    assert cause in str(caught.value)
