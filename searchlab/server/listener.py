"""Listen on an address, and serve until interrupted."""

import asyncio
import gc
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from searchlab import SearchlabError
from searchlab.server.app import create_app
from searchlab.server.engine import Engine
from searchlab.server.guard import Access, LocalToken

_SENDING_SECONDS = 0.5


def serve(
    engine: Engine, access: Access, port: int, ready: Callable[[str, str | None], None]
) -> None:
    """`ready` is given the server's address and any token that it made, once its models are loaded,
    and again if the index becomes private."""
    with _listen(access.host, port) as listener:
        host, port = listener.getsockname()[:2]
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}/"

        def announce(token: str | None) -> None:
            # Browsers never send a URL's fragment, so the token reaches no proxy or other site.
            ready(f"{url}#token={token}" if token else url, token)

        def announce_again(token: str) -> None:
            with suppress(OSError):  # Whoever read the first line may have closed the pipe.
                announce(token)

        engine.warm_up()
        local_token = None if access.token else LocalToken(engine.index, announce_again)
        config = uvicorn.Config(
            create_app(engine, access, local_token),
            lifespan="off",
            ws="none",
            log_level="warning",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        gc.freeze()
        gc.set_threshold(2000)  # With main()'s high threshold, old commits would stay mapped.
        announce(local_token.to_print if local_token else None)
        with suppress(KeyboardInterrupt):
            _Server(config).run([listener])
        # A request may still be at work on its thread. Another Ctrl-C ends that with no traceback.
        signal.signal(signal.SIGINT, signal.SIG_DFL)


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        dropping = asyncio.create_task(self._drop_slow_readers())
        await super().shutdown(sockets)
        dropping.cancel()

    async def _drop_slow_readers(self) -> None:
        """A browser reads a video only as fast as it plays, and not at all while it is paused."""
        behind = set[asyncio.Transport]()
        while True:
            transports = (connection.transport for connection in self.server_state.connections)
            were_behind, behind = behind, {one for one in transports if one.get_write_buffer_size()}
            for transport in were_behind & behind:
                transport.abort()
            await asyncio.sleep(_SENDING_SECONDS)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        cause = str(error.strerror).split(" (while")[0]
        raise SearchlabError(
            f"Cannot listen on {host}, port {port}: {cause}; see --host and --port."
        ) from None
    # Connections inherit this. Without it, each body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
