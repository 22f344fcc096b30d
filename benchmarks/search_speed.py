"""BM25 queries a second on one thread, beside bm25s and tantivy, as a Markdown table.

FOLDER holds corpus.jsonl; every other .jsonl file in it is a set of queries. All engines get title
and text as one field, Snowball English and Lucene's stop words. Analysing the queries is timed.
searchlab returns ids; the peers are spared that, and return their own document numbers.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean

import bm25s
import Stemmer
import tantivy
from timing import race, rate, read_jsonl, speedup

import searchlab
from searchlab.analysis.analyzer import LUCENE_STOP_WORDS

Search = Callable[[list[str], int], list]
# An engine's search, and what turns one query's result into ids, outside the timing.
Engine = tuple[Search, Callable]


def our_engine(corpus: Path, folder: Path) -> Engine:
    index = searchlab.Index(folder)
    index.update(corpus)
    return partial(index.search_many, ranker="bm25", threads=1), lambda ranking: ranking.ids


def bm25s_engine(ids: list[str], texts: list[str]) -> Engine:
    tokenize = partial(
        bm25s.tokenize,
        stopwords=list(LUCENE_STOP_WORDS),
        stemmer=Stemmer.Stemmer("english"),
        token_pattern=r"[^\W_]+",
        show_progress=False,
    )
    model = bm25s.BM25(k1=1.2, b=0.75, method="lucene", backend="numba")
    model.index(tokenize(texts), show_progress=False)

    def search(queries: list[str], k: int) -> list:
        terms = tokenize(queries, return_ids=False)
        return model.retrieve(terms, k=k, n_threads=1, show_progress=False).documents

    return search, lambda numbers: [ids[number] for number in numbers]


def tantivy_engine(ids: list[str], texts: list[str], folder: Path) -> Engine:
    """In its best setting: one segment, no positions, no query parser, no counting of matches."""
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("text", tokenizer_name="english", index_option="freq")
    builder.add_unsigned_field("number", stored=True)
    schema = builder.build()
    analyzer = (
        tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
        .filter(tantivy.Filter.lowercase())
        .filter(tantivy.Filter.custom_stopword(list(LUCENE_STOP_WORDS)))
        .filter(tantivy.Filter.stemmer("english"))
        .build()
    )
    folder.mkdir()
    index = tantivy.Index(schema, str(folder))
    index.register_tokenizer("english", analyzer)
    writer = index.writer(heap_size=2_000_000_000, num_threads=1)
    for number, text in enumerate(texts):
        document = tantivy.Document(text=text)
        document.add_unsigned("number", number)
        writer.add_document(document)
    writer.commit()
    writer.wait_merging_threads()
    index.reload()
    searcher = index.searcher()

    def search_one(query: str, k: int) -> list:
        clauses = [
            (tantivy.Occur.Should, tantivy.Query.term_query(schema, "text", term, "freq"))
            for term in analyzer.analyze(query)
        ]
        return searcher.search(tantivy.Query.boolean_query(clauses), k, count=False).hits

    return (
        lambda queries, k: [search_one(query, k) for query in queries],
        lambda hits: [ids[searcher.doc(address)["number"][0]] for _, address in hits],
    )


def agreement(ours: Engine, theirs: Engine, queries: list[str]) -> float:
    """The share of our top 10 that is in theirs: a check that both did the same job."""
    lists = ([to_ids(hits) for hits in search(queries, 10)] for search, to_ids in (ours, theirs))
    return fmean(len({*a} & {*b}) / len(a) for a, b in zip(*lists, strict=True) if a)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("-k", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    corpus = arguments.folder / "corpus.jsonl"
    documents = read_jsonl(corpus)
    ids = [document["_id"] for document in documents]
    texts = [f"{document.get('title', '')} {document['text']}" for document in documents]
    with tempfile.TemporaryDirectory() as work:
        ours = our_engine(corpus, Path(work, "searchlab"))
        peers = {
            "bm25s": bm25s_engine(ids, texts),
            "tantivy": tantivy_engine(ids, texts, Path(work, "tantivy")),
        }
        print("| Queries | Peer | Its queries/s | Ours | Our speed | Same top 10 |")
        print("|---" * 6 + "|")
        for file in sorted({*arguments.folder.glob("*.jsonl")} - {corpus}):
            queries = [query["text"] for query in read_jsonl(file)]
            # This also compiles and warms every engine.
            same = {name: agreement(ours, peer, queries) for name, peer in peers.items()}
            jobs = {
                name: partial(search, queries, arguments.k)
                for name, (search, _) in {"ours": ours, **peers}.items()
            }
            seconds = race(jobs, arguments.rounds)
            for name in peers:
                rates = (rate(len(queries), seconds[who]) for who in (name, "ours"))
                cells = [file.stem, name, *rates, speedup(seconds["ours"], seconds[name])]
                print("|", " | ".join(cells), f"| {same[name]:.1%} |", flush=True)


if __name__ == "__main__":
    main()
