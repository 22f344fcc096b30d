"""Time rivals alternately, so that a machine's changing load falls on all of them alike."""

import gc
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from statistics import median

SEARCHLAB = [sys.executable, "-c", "from searchlab.commands.main import main; main()"]
for name in ("HF_HUB_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT"):
    os.environ[name] = "1"  # The peers would report their use.


def each_jsonl(path: Path) -> Iterator[dict]:
    with path.open(encoding="utf-8") as file:
        yield from (json.loads(line) for line in file if line.strip())


def read_jsonl(path: Path) -> list[dict]:
    return list(each_jsonl(path))


def race(jobs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Each job's seconds in each round. The order of the jobs reverses every round."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for number in range(rounds):
        for name in list(jobs)[:: -1 if number % 2 else 1]:
            gc.collect()
            start = time.perf_counter()
            jobs[name]()
            seconds[name].append(time.perf_counter() - start)
    return seconds


def run_process(command: list) -> None:
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def peak_memory(command: list) -> float:
    """In MB, on Linux: the peaks of the process and of its children, added up."""
    peaks: dict[str, int] = {}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError, TypeError):  # One has just ended.
                lists = Path(f"/proc/{process.pid}").glob("task/*/children")
                children = " ".join(file.read_text() for file in lists)
                for pid in (str(process.pid), *children.split()):
                    status = Path(f"/proc/{pid}/status").read_text()
                    peaks[pid] = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
            time.sleep(0.01)
    return sum(peaks.values()) * 1024 / 1e6


def rate(work: float, seconds: list[float]) -> str:
    return f"{work / median(seconds):,.0f}"


def speedup(ours: list[float], theirs: list[float]) -> str:
    """The median of the rounds' ratios, and their range."""
    ratios = [their / our for our, their in zip(ours, theirs, strict=True)]
    return f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: object) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")
