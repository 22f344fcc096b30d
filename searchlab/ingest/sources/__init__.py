"""Where documents come from. A new kind is one file here, and one row in source_kinds.py."""

# The one location of everything that cannot be read again: stdin, pipes and Python's iterables.
STREAM = "-"
# A note on an exception that the caller's iterable raised, which is then no fault of the index.
SOURCE_FAILED = "This happened while searchlab read a source; the index is as it was."
