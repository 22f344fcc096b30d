"""The SQLite catalogue and the files that it names: a read-only Snapshot, and a Writer."""
