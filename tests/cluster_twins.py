"""A cluster's index beside a local one, which is its oracle."""

import json
import tempfile
from pathlib import Path

import searchlab
from searchlab.cluster.client import bulk
from searchlab.cluster.client.address import parse_address
from searchlab.cluster.client.connection import Connection
from searchlab.cluster.document_fields import origin_of
from searchlab.store.folder_reader import FolderReader


def connect(address):
    return Connection(parse_address(address))


def on_cluster(address):
    """Each document with its origin, by its id."""
    names = ["id", "title", "text", "metadata", "outline", "origin"]
    rows = [hit["_source"] for hit in connect(address).scan({"_source": names})]
    return [_settled(*(row[name] for name in names)) for row in rows]


def in_folder(index):
    def read(snapshot):
        documents = snapshot.all_documents()
        return [_settled(*one[2:7], origin_of(*snapshot.file(one.file))) for one in documents]

    return sorted(FolderReader(index.path).read(read))


def _settled(*row):
    """A stamp gains its last part once its file is two seconds old."""
    origin = json.loads(row[-1])
    if state := origin[4]:
        state[0] = state[0].split()[:2]
    return (*row[:-1], origin)


def inventory(index):
    stored = index._read(lambda snapshot: snapshot.inventory())
    return stored.sources, stored.deleted


class Twins:
    def __init__(self, address):
        self.address, self.remote = address, searchlab.Index(address)
        self.local = searchlab.Index(Path(tempfile.mkdtemp(dir=".")).absolute())

    def do(self, method, *arguments, **options):
        """Both must give the same result or error, and then hold the same."""
        results = []
        for index in self.local, self.remote:
            try:
                results.append(getattr(index, method)(*arguments, **options))
            except searchlab.SearchlabError as error:
                results.append(f"{type(error).__name__}: {error}")
        assert results[1] == results[0]
        self.check()
        return results[0]

    def check(self):
        assert on_cluster(self.address) == in_folder(self.local)
        assert inventory(self.remote) == inventory(self.local)


def record_writes(monkeypatch):
    """The kind and the key of each write of a document that the cluster has confirmed.

    Updates of only its norms or its vectors are left out.
    """
    writes, write = [], bulk._write

    def recording(connection, batch, index):
        missed = write(connection, batch, index)
        if index is None:
            for key, lines in batch.items():
                if (kind := lines.split(b'"')[1].decode()) != "update" or b'"origin"' in lines:
                    writes.append((kind, key))
        return missed

    monkeypatch.setattr(bulk, "_write", recording)
    return writes
