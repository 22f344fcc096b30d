"""`searchlab mcp`."""

import json
import logging
import os
import shutil
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import click

import searchlab
from searchlab import SearchlabError
from searchlab.commands import options
from searchlab.errors import install_hint
from searchlab.files import expand_home

log = logging.getLogger(__name__)


@click.command()
@click.argument("names", metavar="INDEX...", nargs=-1, required=True)
@options.ranker_option("Offer it too. Repeatable; the first becomes the default.")
@click.option(
    "--show-config", is_flag=True, help="Print the lines for an assistant's settings, and exit."
)
@options.foreign_options
@options.search_device_option
@options.output_options()
def mcp(
    names: tuple[str, ...], rankers: tuple[str, ...], show_config: bool, device: str, style: str
) -> None:
    """Let an assistant search and read these indexes, over MCP on stdio.

    \b
    Examples:
      searchlab mcp sample --show-config
      searchlab mcp ~/indexes/manual ~/indexes/notes --ranker rerank
    """
    if not find_spec("mcp"):
        raise SearchlabError(f"mcp needs {install_hint('mcp')}.")
    specs = options.specs_of(rankers)
    indexes = [_open(name, device) for name in names]
    if show_config:
        click.echo(_configuration(indexes, specs, device))
        if not all(index.is_public() for index in indexes if index.address):
            log.warning("Also give the assistant SEARCHLAB_CLUSTER_AUTH, which is never printed.")
        return
    from searchlab.server.mcp_server import serve_stdio
    from searchlab.server.mcp_tools import Tools

    if sys.stdin.isatty():
        log.info("Waiting for an assistant on stdin. --show-config prints how to set one up.")
    serve_stdio(Tools(indexes, specs))


def _open(name: str, device: str) -> "searchlab.Index":
    index = searchlab.Index(name, device=device)
    if not (index.address or index.path.exists() or expand_home(name).is_absolute()):
        raise SearchlabError(
            f"There is no index at {index.path}. An assistant may start searchlab in any folder, "
            "so give the index's full path."
        )
    return options.open_index(name, device)


def _configuration(indexes: list["searchlab.Index"], specs: list[str], device: str) -> str:
    """With full paths, since a client has its own working folder, PATH and environment."""
    program = shutil.which("searchlab", path=sysconfig.get_path("scripts")) or "searchlab"
    arguments = ["mcp", *(index.address or str(index.path) for index in indexes)]
    arguments += [word for spec in specs for word in ("--ranker", spec)]
    arguments += options.foreign_flags()
    arguments += ["--device", device] * (device != "auto")
    uses_tls = any(index.name.startswith("opensearch+https:") for index in indexes)
    authority = uses_tls and os.environ.get("SSL_CERT_FILE")
    settings = authority and json.dumps({"SSL_CERT_FILE": str(Path(authority).absolute())})
    return (
        '{"mcpServers": {"searchlab": {\n'
        f'  "command": {json.dumps(program)},\n'
        + (f'  "env": {settings},\n' if settings else "")
        + f'  "args": {json.dumps(arguments)}}}}}}}'
    )
