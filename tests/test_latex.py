"""The table for a paper, read as text and compiled by pdflatex."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pypdfium2
import pytest
from scipy.stats import ttest_rel
from support import SAMPLE, build, saved, unavailable

QUERIES, QRELS = SAMPLE / "queries.jsonl", SAMPLE / "qrels/test.tsv"
MARKS = r"""a_b > c + 5% #1 {x} \y ~ ^ "q" & $ | < -- ?` é Å ß λ"""


@pytest.fixture(scope="module")
def comparison(sample):
    return sample.compare(QUERIES, QRELS, ["bm25", "dense", "tfidf"])


def renamed(comparison, *names):
    rows = (comparison.rankers[place % 3] for place in range(len(names)))
    return replace(
        comparison, rankers=[replace(r, ranker=name) for r, name in zip(rows, names, strict=True)]
    )


def with_scores(comparison, *rows, **changes):
    """Each row has each query's value, for each of two metrics."""
    results = [
        replace(
            result,
            metrics={"AP": np.mean(ap), "P@5": np.mean(precision)},
            per_query={"AP": dict(enumerate(ap)), "P@5": dict(enumerate(precision))},
        )
        for result, (ap, precision) in zip(comparison.rankers, rows, strict=False)
    ]
    return replace(comparison, rankers=results, **changes)


def cells(latex):
    """Each column's cells, by its heading."""
    rows = [line[:-3].split(" & ") for line in latex.splitlines() if line.endswith(r" \\")]
    return {heading: column for heading, *column in zip(*rows, strict=True)}


def arrows(column):
    return ["".join(re.findall(r"(up|down)arrow", cell)) for cell in column]


def compiled(*tables):
    """Each page's text. LaTeX must find nothing too wide, too tall or missing."""
    if not (shutil.which("pdflatex") and subprocess.getoutput("kpsewhich booktabs.sty")):
        unavailable("there is no pdflatex with booktabs; Debian's is texlive-latex-recommended")
    body = "\\clearpage\n".join(tables)
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    Path("paper.tex").write_text(f"{start}\n{body}\\end{{document}}\n", "ascii")
    flags = "-interaction=batchmode", "-halt-on-error", "-no-shell-escape"
    status = subprocess.run(["pdflatex", *flags, "paper"], capture_output=True).returncode
    log = Path("paper.log").read_text(errors="replace")
    assert status == 0, log
    assert not re.findall(r"Overfull.*|Float too large.*|Missing character.*|\S+pk>", log)
    with pypdfium2.PdfDocument("paper.pdf") as pdf:
        return [" ".join(page.get_textpage().get_text_range().split()) for page in pdf]


def test_the_command_prints_one_table_and_nothing_else(sample, command, comparison):
    rows = "--ranker=bm25", "--ranker=dense", "--ranker=tfidf"
    result = command("compare", sample.path, QUERIES, QRELS, *rows, "--format=latex")
    latex = result.stdout
    assert latex == comparison.as_text("latex")
    assert re.fullmatch(r"\\begin\{table\}[^\n]*\n([^\n]+\n)+\\end\{table\}\n", latex)
    assert latex.count(r"\begin{tabular}") == latex.count(r"\label{tab:") == 1
    assert list(cells(latex)) == ["Ranker", "nDCG@10", "AP", "RR@10", "R@100"]
    assert comparison.verdict in result.stderr
    timed = command("compare", sample.path, QUERIES, QRELS, *rows, "--format=latex", "--timings")
    assert timed.stdout.count("Median ms") == 1
    page, _ = compiled(latex, timed.stdout)
    assert f"Rankers on {sample.path.name} (121 documents), over 40 queries." in page
    assert all(f"{v:.4f}" in page for row in comparison.rankers for v in row.metrics.values())


def test_the_best_is_bold_as_it_is_displayed(comparison):
    rows = ([0.50001], [0.2]), ([0.49999], [0.3]), ([0.4999], [0.1])
    scored = with_scores(comparison, *rows)
    times = zip(scored.rankers, (9.0, None, 1.0), strict=True)
    scored = replace(scored, rankers=[replace(row, median_ms=ms) for row, ms in times])
    columns = cells(scored.as_text("latex", timings=True))
    assert columns["AP"] == [r"\textbf{0.5000}", r"\textbf{0.5000}", "0.4999"]
    assert columns["P@5"] == ["0.2000", r"\textbf{0.3000}", "0.1000"]
    assert columns["Median ms"] == ["9.00", "--", r"\textbf{1.00}"]


def test_a_count_is_whole_and_only_a_quality_has_a_best():
    index = build({"a": "owl", "b": "owl bat"})
    judged = {"1": "owl"}, {"1": {"a": 1}}, ["tfidf", "bm25"]
    columns = cells(index.compare(*judged, metrics=["num_ret", "NumRelRet"]).as_text("latex"))
    assert columns[r"num\_ret"] == ["2", "2"]
    assert columns["NumRelRet"] == [r"\textbf{1}"] * 2


def test_every_metric_is_tested_and_corrected_by_itself(comparison):
    base, noise = np.full(40, 0.5), np.tile([0.1, -0.1], 20)
    clear, slight = base + 0.06 + noise, base + 0.035 + noise
    assert 0.025 < ttest_rel(slight, base).pvalue < 0.05  # enough alone, but not as one of two
    rows = (base, base), (slight, slight), (base + noise, 1 - clear)
    columns = cells(with_scores(comparison, *rows).as_text("latex"))
    assert arrows(columns["AP"]) == ["", "", ""]
    assert arrows(columns["P@5"]) == ["", "up", "down"]
    sequential = with_scores(comparison, *rows, sequential=True).as_text("latex")
    assert "sequential test" in sequential
    assert "up" not in arrows(cells(sequential)["P@5"])


def test_hard_names_and_many_metrics_fit_the_page(sample, comparison, caplog):
    long = "bm25(k1=1.2,b=0.75,feedback=5) > cross(depth=50):cross-encoder/ms-marco-MiniLM-L6-v2"
    names = "[a]", "(b)", "*c", MARKS, long, "W" * 90, "猫の検索 поиск ą 🦉", r"\input{x}"
    hard = replace(renamed(comparison, *names), caveats=[f"{name} is short." for name in names])
    hard = replace(hard, evidence=hard.evidence._replace(index_name="猫]_#%"))
    metrics = [f"{name}@{depth}" for name in ("nDCG", "P", "R") for depth in (1, 5, 10, 1000)]
    metrics.append("nDCG(gains={0:0,1:1,2:3},judged_only=True)@10")
    wide = sample.compare(QUERIES, QRELS, ["bm25", "tfidf"], metrics=metrics)
    wordy = replace(comparison, caveats=[f"{long} is short."] * 50)
    nearly_wrapped = [renamed(comparison, mark * 13, "b") for mark in "Hw@n"]
    tables = [
        table.as_text("latex", timings=table is wide)
        for table in (hard, wide, wordy, *nearly_wrapped)
    ]
    first, second, third, *_ = (page.replace(" ", "") for page in compiled(*tables))
    for shown in ("[a]", "(b)", "*c", ">c+5%#1{x}\\y", '"q"&$|<--?', "<U+732B>", r"\input{x}"):
        assert shown in first
    assert all(f"{value:.4f}" in second for value in wide.rankers[1].metrics.values())
    assert "Omittedforroom" in third
    assert "pdflatex has no 猫 の" in caplog.text
    caplog.clear()
    comparison.as_text("latex")
    assert not caplog.text
    renamed(comparison, *[long] * 20).as_text("latex")
    assert "taller than a page" in caplog.text


def test_what_changes_the_meaning_is_in_the_caption(sample):
    judgments = {"1": {"nowhere": 1}, "unasked": {"nowhere": 1}} | {
        str(query): {sample.search("laptop")[0].id: 1} for query in range(2, 7)
    }
    queries = {str(query): "laptop" for query in range(1, 7)}
    latex = sample.compare(queries, judgments, ["bm25"], tune=True).as_text("latex")
    [caption] = (
        line.replace(r"\allowbreak{}", "") for line in latex.splitlines() if "capt" in line
    )
    assert "5-fold cross-validation" in caption
    assert "not among the queries: 1 query" in caption
    assert "not in the index, and so missed: 1 document" in caption


def test_a_models_grades_are_named_and_its_margin_is_kept(sample, command, tiny_cross):
    rows = "--ranker=bm25", "--ranker=dense", "--ranker=tfidf"
    queries = saved("lost laptop\nholiday pay\n")
    arguments = "compare", sample.path, queries, *rows, "--judge", tiny_cross, "--format=latex"
    [page] = compiled(command(*arguments).stdout)
    assert page.replace(" ", "").count("grades,model-labelledby") == 1
    judged = sample.compare(queries, rankers=["bm25", "dense", "tfidf"], judge=tiny_cross)
    base = np.full(40, 0.5)
    latex = with_scores(judged, (base, base), (base + 0.01, base + 0.1)).as_text("latex")
    assert f"by more than {judged.judge.margin:.2f}" in latex
    assert arrows(cells(latex)["AP"] + cells(latex)["P@5"]) == ["", "", "", "up"]


def test_a_clusters_hosts_are_not_named(comparison):
    evidence = comparison.evidence._replace(index_name="opensearch://inner:9200/papers")
    latex = replace(comparison, evidence=evidence).as_text("latex")
    assert "Rankers on papers (121" in latex
    assert "inner" not in latex


def test_losses_and_agreement_are_tables_too(sample, command, comparison):
    arguments = "compare", sample.path, QUERIES, "--ranker=bm25", "--ranker=tfidf", "--format=latex"
    agreement, losses = command(*arguments).stdout, command(*arguments, QRELS, "--losses").stdout
    [pair] = sample.compare(QUERIES, rankers=["bm25", "tfidf"]).agreement
    assert cells(agreement)["Ranker"] == ["bm25 and tfidf"]
    assert cells(agreement)["overlap"] == [rf"{100 * pair.overlap:.0f}\%"]
    alone = sample.compare({"1": "laptop"}, rankers=["bm25"]).as_text("latex")
    assert list(cells(alone)) == ["Ranker", "Median ms", "p95 ms"]
    first, second, _ = compiled(agreement, losses, alone)
    assert "Agreement on the top 10" in first
    assert f"Losses on {sample.path.name}" in second
    bm25 = [line.split(" & ")[1:] for line in losses.splitlines() if line.startswith("bm25")]
    shown = [cell.removesuffix(r" \\") for panel in bm25 for cell in panel]
    assert shown == [*map(str, comparison.rankers[0].lost.values()), "-"]
