"""The engines that `search_speed.py` times, each in its best setting.

All get title and text as one field, Snowball English, Lucene's stop words, and one thread. Each
keeps its index in a folder, and builds it only if that is missing.
"""

import json
import os
import pickle
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import bm25s
import numpy as np
import pyterrier_pisa
import Stemmer
import tantivy
from sklearn.feature_extraction.text import TfidfVectorizer
from timing import each_jsonl

import searchlab
from searchlab.analysis.analyzer import LUCENE_STOP_WORDS

PISA_ALGORITHMS = "maxscore", "block_max_maxscore", "block_max_wand", "wand"


class Engine(NamedTuple):
    search: Callable[[list[str], int], object]
    # The documents' places in the corpus for each query, from what `search` gave. It is not timed.
    places: Callable[[object], list]
    takes_batches: bool = True  # If not, `search` already makes one call for each query.

    def one_at_a_time(self) -> "Engine":
        if not self.takes_batches:
            return self
        return Engine(
            lambda queries, k: [self.search([query], k) for query in queries],
            lambda found: [self.places(each)[0] for each in found],
        )


def texts_of(corpus: Path) -> Iterator[str]:
    return (f"{record.get('title', '')} {record['text']}" for record in each_jsonl(corpus))


def ours(corpus: Path, folder: Path, ranker: str, threads: int = 1) -> Engine:
    index = searchlab.Index(folder)
    index.update(corpus)

    def search(queries: list[str], k: int) -> list[list[str]]:
        return [ranking.ids for ranking in index.search_many(queries, k, ranker, threads)]

    return Engine(search, partial(_places_of_ids, corpus))


def our_snippets(corpus: Path, folder: Path) -> Engine:
    index = searchlab.Index.open(folder)
    return Engine(
        lambda queries, k: [[hit.id for hit in index.search(text, k, "bm25")] for text in queries],
        partial(_places_of_ids, corpus),
    )


def _places_of_ids(corpus: Path, rankings: list[list[str]]) -> list[list[int]]:
    return [[_numbered_ids(corpus)[key] for key in ids] for ids in rankings]


@cache
def _numbered_ids(corpus: Path) -> dict[str, int]:
    return {row["_id"]: place for place, row in enumerate(each_jsonl(corpus))}


def lucene(corpus: Path, folder: Path, prefix: Path) -> Engine:
    """`prefix` has conda-forge's opensearch and openjdk. Its process ends with this one."""
    options = ["--add-modules=jdk.incubator.vector", "--enable-native-access=ALL-UNNAMED"]
    options += ["-Xms2g", "-Xmx2g", "-XX:+UseParallelGC"]
    options += ["-cp", prefix / "libexec/opensearch/lib/*"]
    java = [prefix / "lib/jvm/bin/java", *options, Path(__file__).with_name("Lucene.java")]
    for draft in _if_missing(folder):
        lines = _lines(texts_of(corpus))
        subprocess.run([*java, "index", draft], input=lines, encoding="utf-8", check=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([*java, "search", folder], encoding="utf-8", **pipes)

    def ask(*lines: str) -> str:
        print(_lines(lines), end="", file=process.stdin, flush=True)
        if not (answer := process.stdout.readline()):
            raise SystemExit("Lucene has failed.")
        return answer

    return Engine(
        lambda queries, k: ask(f"{k} {len(queries)}", *queries),
        lambda _: json.loads(ask("hits")),
        takes_batches=False,
    )


def _lines(texts: Iterable[str]) -> str:
    return "".join(" ".join(text.splitlines()) + "\n" for text in texts)


def pisa(corpus: Path, folder: Path, quantised: bool) -> list[Engine]:
    """One for each algorithm. They are called below the wrapper, to spare them its data frames."""
    with _silenced():
        for draft in _if_missing(folder):
            documents = ({"docno": str(n), "text": text} for n, text in enumerate(texts_of(corpus)))
            pyterrier_pisa.PisaIndex(str(draft), "text", threads=os.cpu_count()).index(documents)
        index = pyterrier_pisa.PisaIndex(str(folder), stops="lucene")
        context = index.bm25(k1=1.2, b=0.75, precompute_impact=quantised)._ctxt

    def search(algorithm: str, queries: list[str], k: int) -> tuple:
        kinds = {"qidxs": np.int32, "docnos": object, "ranks": np.int32, "scores": np.float32}
        rows = {f"result_{name}": np.empty(len(queries) * k, kind) for name, kind in kinds.items()}
        options = {"k": k, "threads": 1, "query_weighted": 1, "pretokenised": False}
        retrieve = pyterrier_pisa._pisathon.retrieve
        size = retrieve(context, algorithm, list(enumerate(queries)), **options, **rows)
        return len(queries), rows["result_qidxs"][:size], rows["result_docnos"][:size]

    def places(found: tuple) -> list:
        count, owners, documents = found
        return [documents[owners == query].astype(int) for query in range(count)]

    return [Engine(partial(search, algorithm), places) for algorithm in PISA_ALGORITHMS]


def bm25s_numba(corpus: Path, folder: Path) -> Engine:
    tokenize = partial(
        bm25s.tokenize,
        stopwords=list(LUCENE_STOP_WORDS),
        stemmer=Stemmer.Stemmer("english"),
        token_pattern=r"[^\W_]+",
        show_progress=False,
    )
    for draft in _if_missing(folder):
        model = bm25s.BM25(k1=1.2, b=0.75, method="lucene", backend="numba")
        model.index(tokenize(list(texts_of(corpus))), show_progress=False)
        model.save(draft)
    model = bm25s.BM25.load(folder)

    def search(queries: list[str], k: int) -> np.ndarray:
        terms = tokenize(queries, return_ids=False)
        return model.retrieve(terms, k=k, n_threads=1, show_progress=False).documents

    return Engine(search, list)


def tantivy_engines(corpus: Path, folder: Path) -> tuple[Engine, Engine]:
    """One for numbers and one for snippets, with one segment, no query parser and no counting."""
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("text", stored=True, tokenizer_name="english", index_option="freq")
    schema = builder.build()
    analyzer = (
        tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
        .filter(tantivy.Filter.lowercase())
        .filter(tantivy.Filter.custom_stopword(list(LUCENE_STOP_WORDS)))
        .filter(tantivy.Filter.stemmer("english"))
        .build()
    )
    for draft in _if_missing(folder):
        index = tantivy.Index(schema, str(draft))
        index.register_tokenizer("english", analyzer)
        writer = index.writer(heap_size=3_000_000_000, num_threads=1)
        for text in texts_of(corpus):
            writer.add_document(tantivy.Document(text=text))
        writer.commit()
        writer.wait_merging_threads()
    index = tantivy.Index.open(str(folder))
    index.register_tokenizer("english", analyzer)
    searcher = index.searcher()
    assert searcher.num_segments == 1

    def parsed(text: str) -> tantivy.Query:
        clauses = [
            (tantivy.Occur.Should, tantivy.Query.term_query(schema, "text", term, "freq"))
            for term in analyzer.analyze(text)
        ]
        return tantivy.Query.boolean_query(clauses)

    def numbers(query: tantivy.Query, k: int) -> list:
        return searcher.search(query, k, count=False).hits

    def highlighted(query: tantivy.Query, k: int) -> list:
        generator = tantivy.SnippetGenerator.create(searcher, query, schema, "text")
        for _, address in (hits := numbers(query, k)):
            snippet = generator.snippet_from_doc(searcher.doc(address))
            snippet.fragment(), snippet.highlighted()
        return hits

    def engine(search: Callable[[tantivy.Query, int], list]) -> Engine:
        return Engine(
            lambda queries, k: [search(parsed(text), k) for text in queries],
            lambda found: [[address.doc for _, address in hits] for hits in found],
            takes_batches=False,
        )

    return engine(numbers), engine(highlighted)


class _Terms:
    """Our analysis of plain English, at the speed of one pattern and a stemmer with a cache."""

    _split = staticmethod(TfidfVectorizer(token_pattern=r"[^\W_]+").build_analyzer())
    _stem = staticmethod(Stemmer.Stemmer("english", 1 << 20).stemWords)
    _stop_words = frozenset(LUCENE_STOP_WORDS)

    def __call__(self, text: str) -> list[str]:
        return self._stem([word for word in self._split(text) if word not in self._stop_words])


def sparse_product(corpus: Path, folder: Path) -> Engine:
    """scikit-learn's vectors in float32, by term, with a partial sort of each row's non-zeros."""
    for draft in _if_missing(folder):
        vectorizer = TfidfVectorizer(analyzer=_Terms(), sublinear_tf=True, dtype=np.float32)
        by_term = vectorizer.fit_transform(texts_of(corpus)).T.tocsr()
        (draft / "matrix").write_bytes(pickle.dumps((vectorizer, by_term)))
    vectorizer, by_term = pickle.loads((folder / "matrix").read_bytes())

    def search(queries: list[str], k: int) -> list:
        found, vectors = [], vectorizer.transform(queries)
        for start in range(0, len(queries), 64):
            product = vectors[start : start + 64] @ by_term
            for first, end in zip(product.indptr, product.indptr[1:], strict=False):
                scores = product.data[first:end]
                best = scores.argpartition(-k)[-k:] if len(scores) > k else np.arange(len(scores))
                found.append(product.indices[first:end][best[np.argsort(-scores[best])]])
        return found

    return Engine(search, list)


def _if_missing(folder: Path) -> Iterator[Path]:
    """A folder to build in, which takes the name only once it is whole."""
    if not folder.exists():
        shutil.rmtree(draft := folder.with_suffix(".draft"), ignore_errors=True)
        draft.mkdir(parents=True)
        yield draft
        draft.rename(folder)


@contextmanager
def _silenced() -> Iterator[None]:
    """PISA's C++ writes its progress straight to both streams."""
    usual = {stream: os.dup(stream) for stream in (1, 2)}
    with Path(os.devnull).open("w") as nowhere:
        for stream in usual:
            os.dup2(nowhere.fileno(), stream)
    try:
        yield
    finally:
        for stream, saved in usual.items():
            os.dup2(saved, stream)
            os.close(saved)
