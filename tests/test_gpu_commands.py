"""The scripts of `make gpu-check` and `make gpu-train`, scaled down, on the CPU."""

import os
import re
import sys
import tomllib
from functools import partial

import gpu_check
import gpu_train
import pytest
from support import ROOT, SAMPLE


def rows(text):
    cells = (line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| "))
    return {first: rest for first, *rest in cells}


def test_each_sort_of_check_passes_and_gives_its_figures(monkeypatch, capsys):
    only = ["embed in fp32", "time elmo", "resume", "train word2vec cbow", "train qa", "train gpt"]
    monkeypatch.setattr(sys, "argv", ["gpu_check", "--quick", "--device=cpu", "--only", *only])
    with pytest.raises(SystemExit) as stopped:
        gpu_check.main()
    printed = capsys.readouterr().out
    assert stopped.value.code == 0, printed
    assert "7 of 7 checks passed" in printed
    found = rows(printed)
    assert found["embed in fp32"][0] == "1.000000"
    assert re.fullmatch(r"[\d,]+ [\d.]+% in fp32", " ".join(found["time elmo small"]))
    assert found["resume"][1] == found["resume"][2]
    assert found["train qa bert"][2] == "20 of 20 predictions"


def test_the_checks_go_on_after_a_crash_or_an_error_and_report_both(capsys):
    checks = {"crash": partial(os._exit, 1), "sound": partial(list, "ab"), "bad": partial(int, "x")}
    failures = gpu_check.run([gpu_check.Table(["Check"], checks)], 300)
    assert list(failures) == ["crash", "bad"]
    assert "invalid literal" in failures["bad"]
    assert rows(capsys.readouterr().out)["sound"] == ["a", "b"]
    assert list(gpu_check.run([gpu_check.Table(["Check"], checks)], 0)) == list(checks)


def test_both_retrievers_are_scored_beside_their_tables(monkeypatch, capsys):
    flags = ["--quick", "--device=cpu", "--minutes=0.01"]
    monkeypatch.setattr(sys, "argv", ["gpu_train", str(SAMPLE), *flags])
    gpu_train.main()
    found = rows(capsys.readouterr().out)
    for name in ("bert's table", "bert", "elmo's table", "elmo"):
        assert found[name][2] == "`rerank`"
        assert 0.5 < float(found[name][-1]) < 1


def test_the_kit_has_each_dependency_that_a_gpu_machine_is_not_asked_for():
    def names(text):
        return set(re.findall(r"[a-z][\w-]+", text.lower()))

    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    kit = re.search(r"KIT_WHEELS :=((.|\\\n)*)\n[A-Z]", (ROOT / "Makefile").read_text())[1]
    asked = re.search(r"must\s+have(.*?)\.\s", (ROOT / "docs/gpu.md").read_text(), re.DOTALL)[1]
    assert names(" ".join(needs)) - names(kit) - names(asked) == set()
