"""One document in several files is one hit, and documents that only look alike are not."""

import textwrap

import pytest
from support import build, client_of, ids, indexed

INTRO = "The boiler heats the whole house and needs a check by an engineer once in every year."
BLEED = (
    "To bleed a radiator, open its valve by a quarter turn and wait for 30 seconds until water "
    "runs out. You can then close the valve again and look at the pressure gauge on the boiler."
)
FROST = "In winter leave the frost guard on, so that no pipe bursts while the house stands empty."


def page(intro=INTRO, bleed=BLEED, title="Heating"):
    return (
        f"<title>{title} | Manual</title><nav><a href=/>Home</a></nav><main><h1>{title}</h1>"
        f"<p>{intro}<h2 id=air>Air in the pipes</h2><p>{bleed}<h2 id=frost>Frost</h2><p>{FROST}"
    )


def markdown(intro=INTRO, bleed=BLEED, title="Heating"):
    bleed = textwrap.fill(bleed.replace("its valve", "its [valve](parts.md#valve)"), 60)
    return f"# {title}\n\n{intro}\n\n## Air in the pipes\n\n{bleed}\n\n## Frost\n\n{FROST}\n"


def source(intro=INTRO, bleed=BLEED, title="Heating"):
    bleed = textwrap.fill(bleed.replace("gauge", ":term:`gauge <dial>`"), 70)
    return (
        f".. _top:\n\n{title}\n{'=' * len(title)}\n\n{intro}\n\nAir in the pipes\n{'-' * 16}\n\n"
        f".. index:: radiator\n\n{bleed}\n\nFrost\n-----\n\n{FROST}\n"
    )


def plain(intro=INTRO, bleed=BLEED, title="Heating"):
    return f"{title}\n{intro}\nAir in the pipes\n{bleed}\nFrost\n{FROST}\n"


WRITERS = {"html": page, "md": markdown, "rst.txt": source, "txt": plain}


def grouped(hits):
    return sorted(sorted(found.id[2:] for found in [hit, *hit.copies]) for hit in hits)


@pytest.mark.parametrize("name", ["heating", "other name"])
@pytest.mark.parametrize("suffix", ["md", "rst.txt", "txt"])
def test_a_page_in_two_formats_is_one_hit(name, suffix):
    files = {"heating.html": page(), f"sources/{name}.{suffix}": WRITERS[suffix]()}
    index = indexed(files)
    for query in "bleed a radiator", "frost guard", "engineer":
        assert grouped(index.search(query)) == [sorted(files)]
        assert len(index.search(query, fold=False)) == 2


def test_copies_leave_k_hits_ranked_from_one_and_never_fold_in_a_run():
    files = {f"copy{number}/notes{number}.txt": plain() for number in range(130)}
    files |= {
        f"{number}.txt": f"A radiator. {'Other words. ' * 50 * number}" for number in (1, 2, 3)
    }
    index = indexed(files)
    hits = index.search("bleed a radiator", 3)
    assert [(hit.rank, len(hit.copies)) for hit in hits] == [(1, 129), (2, 0), (3, 0)]
    [ranking] = index.search_many(["bleed a radiator"], 200)
    assert ids(hits) == [ranking.ids[0], "d/1.txt", "d/2.txt"]
    assert ids(index.search("bleed a radiator", 200, fold=False)) == list(ranking.ids)
    assert len(index.run({"q": "radiator"})["q"].ids) == 133
    with pytest.raises(TypeError, match="texts_only"):
        index.side_by_side("radiator", texts_only=True)
    lists = index.side_by_side("bleed a radiator", 2, ["tfidf", "bm25"])
    assert [[hit.moved for hit in found.hits] for found in lists] == [[0, 0], [0, 0]]


def test_the_last_hit_lists_a_copy_that_ranks_below_it():
    index = indexed({"heating.html": page(), "heating.txt": plain(), "x.txt": "A radiator."})
    [hit] = index.search("bleed a radiator", 1)
    assert grouped([hit]) == [["heating.html", "heating.txt"]]
    assert index.search("bleed a radiator")[0] == hit


def test_of_copies_that_score_alike_the_one_with_an_anchor_leads():
    # They tie, and so the later id comes first.
    files = {"a/heating.html": page(), "b/heating.html": page().replace(" id=air", "")}
    index = indexed(files | {"c.txt": "A radiator."})
    best, second = index.search("bleed a radiator", 2, fold=False)
    assert (best.id, second.id) == ("d/b/heating.html", "d/a/heating.html")
    [hit] = index.search("bleed a radiator", 1, explain=True)
    assert (hit.id, hit.score, hit.explanation.score) == (second.id, best.score, best.score)
    assert hit.url.endswith("#air")
    assert [(copy.id, copy.path, copy.url) for copy in hit.copies] == [
        (best.id, best.path, best.url)
    ]


CHANGES = {
    "a number in the passage": {"bleed": BLEED.replace("30", "60")},
    "a word more in the passage": {"bleed": BLEED.replace("can then", "can not then")},
    "the passage's last word": {"bleed": BLEED.replace("the boiler", "the tank")},
    "a name outside the passage": {"intro": INTRO.replace("an engineer", "Acme Ltd")},
    "the title": {"title": "Cooling"},
}


@pytest.mark.parametrize("change", CHANGES)
def test_documents_from_one_template_stay_apart_whatever_their_names_and_formats(change):
    files = {f"old/heating.{suffix}": write() for suffix, write in WRITERS.items()}
    for suffix, write in WRITERS.items():
        files[f"new/heating.{suffix}"] = files[f"new/b.{suffix}"] = write(**CHANGES[change])
    index = indexed(files)
    for old in (name for name in files if name.startswith("old")):
        for new in (name for name in files if name.startswith("new")):
            hits = index.search("bleed a radiator", where=f"id in ('d/{old}', 'd/{new}')")
            assert len(hits) == 2, (old, new)


def test_a_footer_does_not_part_copies_but_two_different_ones_do():
    footers = {"a.md": "", "b.md": "\nSent to Acme.\n", "c.md": "\nSent to Zenith.\n"}
    index = indexed({name: markdown() + footer for name, footer in footers.items()})
    assert grouped(index.search("bleed", where="id != 'd/c.md'")) == [["a.md", "b.md"]]
    assert len(index.search("bleed")) == 2
    assert len(index.search("Acme frost", where="id != 'd/c.md'")) == 2


def test_equal_texts_stay_apart_as_records_as_short_files_and_as_mails_from_two_people():
    assert len(build({"a": plain(), "b": plain()}).search("radiator")) == 2
    files = {"a/status.txt": "radiator ok", "b/status.txt": "radiator ok"}
    files |= {f"{name}.eml": f"From: {name}@example.org\nSubject: Hi\n\n{BLEED}" for name in "xy"}
    files |= {
        f"{name}.py": f"# radiator: {FROST}\nassert a {sign} b" for name, sign in ("p<", "q>")
    }
    index = indexed(files)
    index.update([{"id": f"d/{key}", "text": plain()} for key in "rs"])
    assert grouped(index.search("radiator")) == [[name] for name in sorted([*files, "r", "s"])]


def test_the_command_and_the_server_list_copies_and_can_leave_them_apart(command, as_json):
    index = indexed({"a/heating.md": markdown(), "b/heating.md": markdown()})
    [hit] = as_json("search", index.path, "bleed")
    assert [copy["id"] for copy in hit["copies"]] == ["d/a/heating.md"]
    assert "    Also in d/a/heating.md\n" in command("search", index.path, "bleed").stdout
    apart = as_json("search", index.path, "bleed", "--no-fold")
    assert ["copies" in found for found in apart] == [False, False]
    client = client_of(index)
    assert client.get("/api/search?q=bleed").json() == [hit]
    assert client.get("/api/search?q=bleed&fold=false").json() == apart
    passages = index.search("radiator", passages=True)
    assert grouped(passages) == [["a/heating.md", "b/heating.md"]]


LONG = "".join(f"\n\nPart {n} of the system is on sheet {7 * n} of the binder." for n in range(90))
NOTE = f"{markdown()}\n## More{LONG}\n\n## Zones\n\nEach zone has a dial. {FROST * 3}\n"
CODE = f"# {FROST}\nif frost:\n    heat()\n"


@pytest.mark.parametrize(
    ("one", "other"),
    [("1.5", "15"), ("-5", "5"), ("< 30", "> 30"), ("30 or else 60", "60 or else 30")],
)
def test_formats_that_differ_in_a_sign_or_in_the_order_of_words_stay_apart(one, other):
    first, second = (BLEED.replace("30", number) for number in (one, other))
    files = {"a/h.html": page(bleed=first), "a/h.md": markdown(bleed=first)}
    index = indexed(files | {"b/h.rst": source(bleed=second)})
    assert grouped(index.search("bleed a radiator")) == [sorted(files), ["b/h.rst"]]


@pytest.mark.parametrize(
    ("old", "new", "apart", "together"),
    [
        (("a.md", NOTE), ("b.md", f"{NOTE}\n## News\n\nNever bleed it hot.\n"), "bleed", "dial"),
        (("a.md", NOTE), ("b.md", f"{NOTE}\nThat is no longer so.\n"), "dial", "bleed"),
        (("a.txt", NOTE), ("a.md", f"{NOTE}\nIt has a timer.\n"), "bleed radiator timer", "bleed"),
    ],
    ids=["a new section", "a new last line", "another format"],
)
def test_versions_stay_apart_if_they_differ_in_what_was_asked(old, new, apart, together):
    index = indexed(dict([old, new]))
    assert (len(index.search(apart)), len(index.search(together))) == (2, 1)


def test_programs_that_differ_in_their_indentation_stay_apart():
    files = {"a/heat.py": f"{CODE}stop()\n", "b/heat.py": f"{CODE}    stop()\n"}
    assert len(indexed(files).search("frost")) == 2
