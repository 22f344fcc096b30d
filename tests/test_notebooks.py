import json
from dataclasses import replace

import pytest
from handmade import extracted, named_sections
from support import ids, indexed, read_documents, saved

from searchlab import SearchlabError
from searchlab.ingest import format_choice

PICTURE = "iVBORw0KGgo" * 30


def notebook(*cells, **metadata):
    return json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4}, indent=1)


def markdown(source):
    return {"cell_type": "markdown", "source": source}


def code(source, *outputs):
    return {"cell_type": "code", "source": source, "outputs": outputs}


def test_a_hit_names_its_cell_under_the_headings():
    content = notebook(
        code("import birds"),
        markdown(["# Owls\n", "They hunt\n", "## Diet\n", "voles"]),
        code([]),
        code(["# no heading\n", "count(mi", "ce)"]),
        markdown("# Bats"),
    )
    assert named_sections(content, "a.ipynb") == [
        ("Cell 1", "import birds"),
        ("Owls > Cell 2", "# Owls\nThey hunt"),
        ("Owls > Diet > Cell 2", "## Diet\nvoles"),
        ("Owls > Diet > Cell 4", "# no heading\ncount(mice)"),
        ("Bats > Cell 5", "# Bats"),
    ]
    index = indexed({"a.ipynb": content})
    [hit] = index.search("voles")
    assert (hit.title, hit.plain_section, hit.snippet) == ("Owls", "Diet › Cell 2", "voles")
    assert (hit.line, ids(index.search("cell source outputs"))) == (None, [])


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ({"text": ["\x1b[31mred\x1b[0m\r\n", "10%\r100%\n"]}, "red\n100%"),
        ({"data": {"text/plain": "owl 3", "text/html": "<td>owl<td>3"}}, "owl 3"),
        ({"data": {"text/plain": "<Figure size 640x480 with 1 Axes>", "image/png": PICTURE}}, ""),
        ({"data": {"text/plain": "<IPython.core.display.HTML object>", "text/html": "<p>a"}}, "a"),
        ({"data": {"text/markdown": f"![a](data:image/png;base64,{PICTURE[:40]})"}}, "![a]()"),
        ({"data": {"application/json": {"a": 1}, "text/plain": f"b'{PICTURE}'"}}, "b''"),
        ({"ename": "KeyError", "evalue": "'owl'", "traceback": ["\x1b[0m--"]}, "KeyError: 'owl'"),
        ({"text": "cut \ud83e"}, "cut \ufffd"),
    ],
)
def test_an_output_gives_its_text(output, text):
    [(_, found)] = named_sections(notebook(code("x", output)), "a.ipynb")
    assert found == f"x\n{text}".strip()


def test_format_3():
    cells = [
        {"cell_type": "heading", "level": 2, "source": ["Owls"]},
        {"cell_type": "code", "input": ["x"], "outputs": [{"text": ["3"], "png": PICTURE}]},
    ]
    content = json.dumps({"nbformat": 3, "worksheets": [{"cells": cells}]})
    assert named_sections(content, "a.ipynb") == [
        ("Owls > Cell 1", "Owls"),
        ("Owls > Cell 2", "x\n3"),
    ]


def test_a_notebook_is_known_under_another_name_and_other_cells_are_not():
    assert extracted(notebook(code("owl"), title="Night"), "a.ipynb.json") == ("Night", "owl")
    biology = json.dumps({"cells": [{"cell_type": "neuron", "text": "axon"}]}, indent=1)
    assert read_documents(saved(biology, "a.json"))[0][2] == "axon"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (notebook(code("owl"))[:-30], "damaged or half written"),
        ("{\n<<<<<<< HEAD\n}", "merge conflict"),
        ("[" * 100_000, "damaged"),
        *((content, "not a notebook") for content in ("[]", "3", "{}", '{"cells": [3]}')),
        (notebook(code([3])), "not a notebook"),
    ],
    ids=range(8),
)
def test_a_bad_notebook_is_named(content, cause):
    with pytest.raises(SearchlabError, match=rf"Cannot read a\.ipynb: it .*{cause}"):
        read_documents(saved(content, "a.ipynb"))


def test_a_notebook_that_was_indexed_as_text_is_read_again(monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.delitem(format_choice._BY_SUFFIX, ".ipynb")
        row = replace(format_choice._USUAL["notebook"], magic=b"")
        earlier.setitem(format_choice._USUAL, "notebook", row)
        index = indexed({"a.ipynb": notebook(code("owl"))})
        assert ids(index.search("nbformat")) == ["d/a.ipynb"]
    assert index.update().updated == 1
    assert (index.search("nbformat"), index.search("owl")[0].section) == ([], ["Cell 1"])
