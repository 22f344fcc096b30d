"""Keep a test's Ray on loopback: in a script of its own, and in a network namespace."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from select import select
from threading import Thread

NODE = {"node_ip_address": "127.0.0.1", "include_dashboard": False, "object_store_memory": 1 << 27}


def run_isolated(script, *arguments):
    can = shutil.which("unshare") and not subprocess.run(["unshare", "-n", "true"]).returncode
    command = [*["unshare", "-n"] * bool(can), sys.executable, Path(__file__).with_name(script)]
    result = subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stderr[-3000:]


def confine_ray():
    """The script calls it before it imports Ray."""
    # Without these Ray looks for its public address, probes for a cloud, and reports its use.
    home = Path(tempfile.mkdtemp(dir=".")).resolve()
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        HOME=str(home),
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:1",
        RAY_health_check_period_ms="500",
        RAY_health_check_initial_delay_ms="500",
    )
    # A new network namespace has its loopback down.
    with socket.socket() as probe, suppress(OSError):
        flags = struct.unpack("16sH14x", fcntl.ioctl(probe, 0x8913, struct.pack("16s16x", b"lo")))[
            1
        ]
        if not flags & 1:
            fcntl.ioctl(probe, 0x8914, struct.pack("16sH14x", b"lo", flags | 1))


def relay(listener, family, address):
    """Pass its connections on until it is closed. A Unix socket reaches across namespaces."""

    def carry(near):
        with near, socket.socket(family) as far, suppress(OSError):
            far.connect(address)
            while data := (ready := select([near, far], [], [])[0][0]).recv(1 << 16):
                (far if ready is near else near).sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                Thread(target=carry, args=listener.accept()[:1], daemon=True).start()

    Thread(target=accept, daemon=True).start()
