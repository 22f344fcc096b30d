"""The routes by which the page plays a video of the index."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from typing import BinaryIO

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from searchlab import Index
from searchlab.server import schemas
from searchlab.server.document_routes import check_file_access
from searchlab.server.engine import Served
from searchlab.server.schemas import Reply
from searchlab.server.tickets import VIDEO_ROUTE

router = APIRouter(tags=["index"])

_BLOCK = 1 << 18
_RANGE = re.compile(r"bytes=(?:([0-9]{1,18})-([0-9]{0,18})|-([0-9]{1,18}))")
_MATROSKA = b"\x1a"  # its first byte


@router.get(VIDEO_ROUTE, response_class=Response, responses={200: {"content": {"video/*": {}}}})
def video(engine: Served, request: Request, id: str, ticket: str = "") -> Response:
    """A video's file, or the part that `Range` asks for. A `ticket` stands in for the token."""
    with ExitStack() as stack:

        def open_file(index: Index) -> BinaryIO:
            file = stack.enter_context(index.open_video(id))
            check_file_access(request, index, id)
            return file

        reply = _FilePart(engine.read(open_file), request.headers.get("range", ""))
        reply.closing = stack.pop_all()
    return reply


@router.get(f"{VIDEO_ROUTE}/ticket", response_model=schemas.TicketReply)
def video_ticket(engine: Served, request: Request, id: str) -> Reply:
    """For a player that cannot send the token. It is good for this video only, for 12 hours."""

    def check(index: Index) -> None:
        index.open_video(id).close()  # A player would not say why it failed.
        check_file_access(request, index, id)

    engine.read(check)
    return Reply({"ticket": request.app.state.tickets.issue(request.headers, id)})


class _FilePart(StreamingResponse):
    """Starlette's FileResponse would open the path again, and so might send another file."""

    closing: ExitStack

    def __init__(self, file: BinaryIO, asked: str) -> None:
        kind = "video/webm" if file.read(1) == _MATROSKA else "video/mp4"
        size = file.seek(0, os.SEEK_END)
        start, end = (part := _byte_range(asked, size)) or (0, size)
        headers = {"accept-ranges": "bytes", "content-length": str(end - start)}
        if part:
            headers["content-range"] = f"bytes {start}-{end - 1}/{size}"
        super().__init__(_blocks(file, start, end), 206 if part else 200, headers, kind)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self.closing:
            await super().__call__(scope, receive, send)


def _byte_range(asked: str, size: int) -> tuple[int, int] | None:
    """None for the whole file. RFC 9110 lets a server ignore a list of ranges, or a faulty one."""
    if not (found := _RANGE.fullmatch(asked)):
        return None
    first, last, tail = found.groups()
    if last and int(last) < int(first):
        return None
    start = max(size - int(tail), 0) if tail else int(first)
    if start >= size:
        raise HTTPException(
            416, f"The file has {size:,} bytes.", {"content-range": f"bytes */{size}"}
        )
    return start, min(int(last) + 1, size) if last else size


def _blocks(file: BinaryIO, start: int, end: int) -> Iterator[bytes]:
    file.seek(start)
    for place in range(start, end, _BLOCK):
        yield file.read(min(_BLOCK, end - place))
