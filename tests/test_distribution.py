import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from support import ROOT, SAMPLE

OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


def copy_project(source):
    shutil.copytree(ROOT / "searchlab", source / "searchlab", ignore=lambda *_: ["__pycache__"])
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, source)


def test_a_read_only_wheel_runs_the_main_job_from_another_folder(tmp_path, tiny):
    source, site, home = (tmp_path / name for name in ("source", "site", "home"))
    copy_project(source)
    # To save time, the build finds most kernels as an earlier one would have left them.
    earlier = source / "build/lib/searchlab/kernels/objects"
    earlier.mkdir(parents=True)
    (earlier / "stale.o").touch()
    for file in (ROOT / "searchlab/kernels/objects").glob("[!f]*.o"):
        shutil.copy(file, earlier)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", *OFFLINE, source], check=True)
    subprocess.run([*pip, "install", *OFFLINE, "--target", site, *Path().glob("*.whl")], check=True)
    assert not (site / "searchlab/kernels/objects/stale.o").exists()
    home.mkdir()
    for folder in [home, *site.glob("**/")]:
        folder.chmod(0o555)
    settings = {"PYTHONPATH": str(site), "HOME": str(home), "XDG_CACHE_HOME": str(home)}
    # Root must give up its right to write anywhere.
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []

    def run(*arguments):
        command = [*as_user, sys.executable, *arguments]
        result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    where = (
        "import os, searchlab; print(searchlab.__path__[0], os.access(searchlab.__path__[0], 2))"
    )
    assert run("-c", where).split() == [str(site / "searchlab"), "False"]
    program = site / "bin/searchlab"
    without_numba = f"import sys; sys.modules['numba'] = None; exec({program.read_text()!r})"
    run("-c", without_numba, "index", "docs", SAMPLE / "corpus.jsonl")
    assert "Lost or stolen laptops" in run("-c", without_numba, "search", "docs", "stolen laptop")
    run(program, "embed", "docs", "--model", tiny)
    assert len(json.loads(run(program, "search", "docs", "lost laptop", "--format=json"))) == 10
    judged = SAMPLE / "queries.jsonl", SAMPLE / "qrels/test.tsv"
    assert "rerank" in run(program, "compare", "docs", *judged)
    for folder in "server/page", "evaluation/report":
        wanted = {file.name for file in (ROOT / "searchlab" / folder).glob("*.*")}
        assert wanted == {file.name for file in (site / "searchlab" / folder).glob("*.*")}


def test_the_source_distribution_builds_where_no_kernel_compiles(tmp_path):
    source = tmp_path / "source"
    copy_project(source)
    build = f"from setuptools import build_meta; build_meta.build_sdist({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    [sdist] = tmp_path.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        assert not any(name.endswith(".o") for name in archive.getnames())
    (broken := tmp_path / "broken").mkdir()
    (broken / "numba.py").write_text("import os; os._exit(1)")  # LLVM too ends the process.
    command = [sys.executable, "-m", "pip", "wheel", "--verbose", *OFFLINE, sdist]
    settings = os.environ | {"PYTHONPATH": str(broken)}
    built = subprocess.run(command, env=settings, check=True, capture_output=True, text=True)
    assert "The kernels were not compiled" in built.stdout + built.stderr
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "searchlab/kernels/compiler.py" in archive.namelist()
