"""Stop the work of a request whose client has gone."""

import asyncio
from collections.abc import AsyncIterator

from fastapi import Depends, Request

from searchlab.cancellation import cancellable


async def _cancel_on_disconnect(request: Request) -> AsyncIterator[None]:
    await request.body()  # The route gets it from the request; all that can follow is the end.
    with cancellable() as cancelled:

        async def watch() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            cancelled.set()

        watcher = asyncio.create_task(watch())
        try:
            yield
        finally:
            watcher.cancel()
            cancelled.set()  # A server that is stopping has left the request's thread at work.


# Only for routes that change nothing: a grade is stored even if its tab has just closed.
STOPS_ON_DISCONNECT = Depends(_cancel_on_disconnect)
