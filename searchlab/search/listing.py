"""Go through all of an index's documents, a page at a time."""

from collections.abc import Callable, Iterator
from functools import partial

from searchlab.search.hits import Document, public_document
from searchlab.store.snapshot import Cursor, Snapshot

_PAGE = 256

_Page = tuple[list[Document], Cursor | None]


def all_documents(read: Callable[[Callable[[Snapshot], _Page]], _Page]) -> Iterator[Document]:
    """Each page is a job of its own, so an iterator that is dropped leaves nothing open."""
    cursor = None
    while True:
        documents, cursor = read(partial(_page_after, cursor))
        yield from documents
        if cursor is None:
            return


def _page_after(cursor: Cursor | None, snapshot: Snapshot) -> _Page:
    ordinals, cursor = snapshot.page_after(cursor, _PAGE)
    return [public_document(snapshot, one) for one in snapshot.documents_at(ordinals)], cursor
