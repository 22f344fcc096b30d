"""Stop the work of a request whose client has gone."""

import asyncio
from collections.abc import AsyncIterator

from fastapi import Depends, Request

from searchlab.cancellation import cancellable


async def _cancel_on_disconnect(request: Request) -> AsyncIterator[None]:
    await request.body()  # The request caches it, so the watcher takes none of it away.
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
            cancelled.set()  # If the server is stopping, the request's thread still runs.


# Only for routes that change nothing: a grade is stored even if its tab has just closed.
STOPS_ON_DISCONNECT = Depends(_cancel_on_disconnect)
