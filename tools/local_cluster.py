"""Run an OpenSearch cluster of two nodes on loopback until Ctrl-C. Its data goes with it."""

import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

# A conda environment with `opensearch` and `openjdk`.
PROGRAMS = Path(os.environ.get("SEARCHLAB_OPENSEARCH") or Path(__file__).parents[1] / ".venv-java")
FOR_USE = ["-Xms1g", "-Xmx1g"]
# These start sooner and take less memory, but run more slowly once warm.
FOR_TESTS = ["-Xms256m", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]

_HOST = "127.0.0.1"
_HOME, _JAVA = "libexec/opensearch", "lib/jvm/bin/java"
_START_SECONDS = 240
# It kills the node once its input closes, which happens however this process ends.
_TETHER = 'exec 3<&0; (read _ <&3; kill -KILL 0) & exec "$@" </dev/null 3<&-'
_LOGGING = """\
appender.out.type = Console
appender.out.name = out
rootLogger.level = warn
rootLogger.appenderRef.out.ref = out
"""


class ClusterError(Exception):
    pass


class Node:
    def __init__(self, folder: Path, programs: Path, settings: dict[str, Any], java: list[str]):
        self.port: int = settings["http.port"]
        self._folder, self._programs, self._java_options = folder, programs, java
        self._log = folder.with_suffix(".log")
        self._process: subprocess.Popen[bytes] | None = None
        for name in "config", "plugins", "tmp":
            (folder / name).mkdir(parents=True)
        for name in "bin", "lib", "modules":
            (folder / name).symlink_to(programs / _HOME / name)
        lines = (f"{name}: {json.dumps(value)}\n" for name, value in settings.items())
        (folder / "config/opensearch.yml").write_text("".join(lines))
        (folder / "config/log4j2.properties").write_text(_LOGGING)

    @property
    def is_started(self) -> bool:
        return self._process is not None

    def start(self) -> None:
        """OpenSearch's own script would first start four other JVMs, to work out these options."""
        folder, home = self._folder, self._programs / _HOME
        command = [
            *("sh", "-c", _TETHER, "sh", str(self._programs / _JAVA), *self._java_options),
            f"-javaagent:{home}/agent/opensearch-agent.jar",
            f"-Djava.io.tmpdir={folder}/tmp",
            f"-Dopensearch.path.home={folder}",
            f"-Dopensearch.path.conf={folder}/config",
            "-Dopensearch.distribution.type=tar",
            "-Dlog4j2.disable.jmx=true",
            "-XX:-UsePerfData",
            *("-cp", f"{home}/lib/*", "org.opensearch.bootstrap.OpenSearch"),
        ]
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                cwd=folder,
                env={"PATH": os.defpath, "LANG": "C.UTF-8"},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **_as_unprivileged(),
            )

    def kill(self) -> None:
        """As a power cut would."""
        if process := self._process:
            self._process = None
            with process, suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    def check_alive(self) -> None:
        if self._process and self._process.poll() is not None:
            raise ClusterError(f"A node has stopped:\n{self.last_words()}")

    def last_words(self) -> str:
        return self._log.read_text(errors="replace")[-3000:]


class Cluster:
    """Only the first node may manage the cluster, so the second can be killed and started again."""

    def __init__(self, folder: Path, programs: Path, java_options: list[str]) -> None:
        ports = _free_ports(4)
        self.nodes = [
            Node(folder / name, programs, _settings(name, ports[2], *ports[n::2]), java_options)
            for n, name in enumerate(("manager", "second"))
        ]

    def __str__(self) -> str:
        """The nodes, as an address lists them."""
        return ",".join(f"{_HOST}:{port}" for port in sorted(node.port for node in self.nodes))

    def start(self) -> None:
        """Start the nodes that are not running, and wait until each has joined."""
        stopped = [node for node in self.nodes if not node.is_started]
        for node in stopped:
            node.start()
        deadline = time.monotonic() + _START_SECONDS
        while stopped and not all(map(self._sees_all, self.nodes)):
            for node in self.nodes:
                node.check_alive()
            if time.monotonic() > deadline:
                raise ClusterError(f"The cluster did not form:\n{self.nodes[0].last_words()}")
            time.sleep(0.2)

    def _sees_all(self, node: Node) -> bool:
        wanted = f"wait_for_nodes={len(self.nodes)}&wait_for_status=green&timeout=1s"
        with closing(HTTPConnection(_HOST, node.port, timeout=5)) as connection:
            try:
                connection.request("GET", f"/_cluster/health?{wanted}")
                return connection.getresponse().status == 200
            except (OSError, HTTPException):
                return False


def is_installed() -> bool:
    return (PROGRAMS / _HOME).is_dir() and (PROGRAMS / _JAVA).exists()


@contextmanager
def running_cluster(java_options: list[str] = FOR_USE) -> Iterator[Cluster]:
    if not is_installed():
        raise ClusterError(f"OpenSearch is not in {PROGRAMS}; `make cluster` installs it.")
    parent = tempfile.gettempdir()
    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(
            prefix="searchlab-cluster-", dir=parent if _node_can_use(parent) else "/tmp"
        )
        folder, programs = Path(stack.enter_context(scratch)).resolve(), PROGRAMS.resolve()
        if not _node_can_use(programs / _JAVA):  # As when the clone lies in root's home.
            programs = shutil.copytree(programs, folder / "programs", symlinks=True)
        cluster = Cluster(folder, programs, java_options)
        if user := _as_unprivileged():
            folder.chmod(0o711)
            for path in folder.rglob("*"):
                os.lchown(path, user["user"], user["group"])
        for node in cluster.nodes:
            stack.callback(node.kill)
        cluster.start()
        yield cluster


def _settings(name: str, manager_port: int, http_port: int, transport_port: int) -> dict[str, Any]:
    return {
        "cluster.name": f"searchlab-{manager_port}",
        "node.name": name,
        "node.roles": ["data", "ingest", *["cluster_manager"] * (transport_port == manager_port)],
        "network.host": _HOST,
        "http.port": http_port,
        "transport.port": transport_port,
        "discovery.seed_hosts": [f"{_HOST}:{manager_port}"],
        "cluster.initial_cluster_manager_nodes": ["manager"],
        # A nearly full disk would otherwise make every index read-only.
        "cluster.routing.allocation.disk.threshold_enabled": False,
    }


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((_HOST, 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in sockets]


def _as_unprivileged() -> dict[str, Any]:
    """Options for a subprocess. OpenSearch will not run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _node_can_use(path: str | Path) -> bool:
    return subprocess.run(["test", "-x", path], **_as_unprivileged()).returncode == 0


def main() -> None:
    for ending in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, signal.default_int_handler)
    print("Starting two nodes...", flush=True)
    try:
        with running_cluster() as cluster:
            address = f"opensearch+http://{cluster}/sample"
            print(
                "The cluster is up, and open to every user of this machine. "
                "Ctrl-C stops it and deletes its data.\nIn another terminal, try:\n\n"
                f"  searchlab index {address} corpora/sample/corpus.jsonl\n"
                f"  searchlab search {address} 'lost laptop'",
                flush=True,
            )
            while True:
                time.sleep(1)
                cluster.nodes[0].check_alive()
    except ClusterError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        print("Stopped.")


if __name__ == "__main__":
    main()
