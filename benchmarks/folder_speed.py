"""`searchlab index` on folders of files, as whole processes on every core, as a Markdown table.

With --against, another checkout indexes the same folders in turn, which gives a ratio in one run.
"""

import argparse
import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from timing import peak_memory, print_header, print_row, race, run_process, speedup

HERE = Path(__file__).resolve().parents[1]


def command(checkout: Path, index: Path, folder: Path, include: list[str]) -> list:
    """A checkout's cli.py imports the package that lies beside it."""
    globs = [f"--include={glob}" for glob in include]
    return [sys.executable, checkout / "cli.py", "--quiet", "index", index, folder, *globs]


def build(arguments: list, index: Path, cpu_seconds: list[float]) -> None:
    before = os.times()
    run_process(arguments)
    after = os.times()
    cpu_seconds.append(sum(after[2:4]) - sum(before[2:4]))
    shutil.rmtree(index)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--against", type=Path, action="append", default=[], metavar="CHECKOUT")
    parser.add_argument("--include", action="append", default=[], metavar="GLOB")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    checkouts = {"this one": HERE} | {str(path): path for path in options.against}
    print_header("Folder", "Checkout", "Seconds", "CPU seconds", "Peak MB", "Speed of this one")
    with tempfile.TemporaryDirectory() as scratch:
        index = Path(scratch, "index")
        for folder in options.folders:
            jobs, peaks, cpu = {}, {}, {name: [] for name in checkouts}
            for name, checkout in checkouts.items():
                arguments = command(checkout, index, folder, options.include)
                jobs[name] = partial(build, arguments, index, cpu[name])
                jobs[name]()  # This compiles its kernels, and brings the files into memory.
                cpu[name].clear()
                peaks[name] = peak_memory(arguments)
                shutil.rmtree(index)
            seconds = race(jobs, options.rounds)
            for name in checkouts:
                times = f"{median(seconds[name]):.2f}", f"{median(cpu[name]):.2f}"
                ratio = speedup(seconds["this one"], seconds[name]) if name != "this one" else ""
                print_row(folder, name, *times, f"{peaks[name]:.0f}", ratio)


if __name__ == "__main__":
    main()
