"""`searchlab index` on a folder of HTML that is served on loopback, against the folder itself.

It first checks, with Python's own parser, that the crawl finds every page that is linked. The
folder has exactly the files that the crawl read. The server runs in this process, on the same
cores.
"""

import argparse
import os
import shutil
import tempfile
import threading
from functools import partial
from html.parser import HTMLParser
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from urllib.parse import unquote, urljoin, urlsplit

from timing import SEARCHLAB, print_header, print_row, race, run_process, speedup

from searchlab.store.catalog import open_to_read
from searchlab.store.stored_documents import all_documents


class Handler(SimpleHTTPRequestHandler):
    def log_request(self, code: object = "-", size: object = "-") -> None:
        self.server.statuses.append(code)

    def log_message(self, *arguments: object) -> None:
        pass


class Links(HTMLParser):
    def __init__(self, page: Path) -> None:
        super().__init__()
        self.found: set[str] = set()
        self.feed(page.read_text())

    def handle_starttag(self, tag: str, attributes: list) -> None:
        named = dict(attributes)
        if tag == "a" and named.get("href") and "nofollow" not in named.get("rel", ""):
            self.found.add(named["href"].partition("#")[0])


def linked_pages(root: Path) -> set[Path]:
    found, waiting = {root / "index.html"}, ["/index.html"]
    while waiting:
        base = waiting.pop()
        for link in Links(file_at(root, base)).found:
            url = urlsplit(urljoin(base, link))
            file = file_at(root, url.path)
            if not url.scheme and file.suffix == ".html" and file.is_file() and file not in found:
                found.add(file)
                waiting.append(url.path)
    return found


def file_at(root: Path, path: str) -> Path:
    file = root / unquote(path).lstrip("/")
    return file / "index.html" if file.is_dir() else file


def build(index: Path, source: list, cpu_seconds: list[float], is_refresh: bool = False) -> None:
    if not is_refresh:
        shutil.rmtree(index, ignore_errors=True)
    before = os.times()
    run_process([*SEARCHLAB, "--quiet", "index", index, *source])
    cpu_seconds.append(sum(os.times()[2:4]) - sum(before[2:4]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="such as /usr/share/doc/python3.11/html")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    root = options.folder.resolve()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root))
    server.statuses = []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    site = [f"http://127.0.0.1:{server.server_port}/", "--delay=0"]
    with tempfile.TemporaryDirectory() as scratch:
        crawled, copy = Path(scratch, "crawled"), Path(scratch, "copy")
        build(crawled, site, [])
        documents = all_documents(open_to_read(crawled))
        files = [file_at(root, urlsplit(document.id).path) for document in documents]
        linked = linked_pages(root)
        missed, repeated = linked - set(files), len(files) - len(set(files))
        print(f"{len(linked)} pages are linked, and the crawl has {len(files)} documents.")
        print(f"Missed: {len(missed)}. Repeated: {repeated}.", *sorted(missed))
        for file in files:
            (target := copy / file.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)
        server.statuses.clear()
        build(crawled, site, [], is_refresh=True)
        bodies = server.statuses.count(200)
        print(f"A refresh made {len(server.statuses)} requests, and downloaded {bodies} pages.")
        cpu: dict[str, list[float]] = {"folder": [], "crawl": [], "refresh": []}
        jobs = {
            "folder": partial(build, Path(scratch, "folder"), [copy], cpu["folder"]),
            "crawl": partial(build, crawled, site, cpu["crawl"]),
            "refresh": partial(build, crawled, site, cpu["refresh"], is_refresh=True),
        }
        seconds = race(jobs, options.rounds)
    print_header("Job", "Seconds", "CPU seconds", "Speed against the folder", "By CPU time")
    for name in jobs:
        times = f"{median(seconds[name]):.2f}", f"{median(cpu[name]):.2f}"
        ratios = speedup(seconds[name], seconds["folder"]), speedup(cpu[name], cpu["folder"])
        print_row(name, *times, *ratios)
    if missed or repeated or bodies:
        raise SystemExit("The crawl is wrong.")


if __name__ == "__main__":
    main()
