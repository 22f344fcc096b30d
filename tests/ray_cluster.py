"""Encode CORPUS with MODEL on two Ray nodes on loopback, and kill one midway."""

import fcntl
import json
import os
import socket
import struct
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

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
with socket.socket() as probe, suppress(OSError):  # A new network namespace has its loopback down.
    flags = struct.unpack("16sH14x", fcntl.ioctl(probe, 0x8913, struct.pack("16s16x", b"lo")))[1]
    if not flags & 1:
        fcntl.ioctl(probe, 0x8914, struct.pack("16sH14x", b"lo", flags | 1))

import ray  # noqa: E402
from ray.cluster_utils import Cluster  # noqa: E402

import searchlab  # noqa: E402
from searchlab.encoders import shard_job  # noqa: E402

corpus, model = sys.argv[1:]
shard_job.GROUP_CHARACTERS, shard_job.GROUP_SECONDS = 2000, 0.01
facts = {}
with socket.socket() as unheard:
    unheard.bind(("127.0.0.1", 0))
    try:
        searchlab.encode(
            corpus, output="none", model=model, ray=f"127.0.0.1:{unheard.getsockname()[1]}"
        )
    except searchlab.SearchlabError as error:
        facts["refused"] = str(error)

cluster = Cluster()
node = {"node_ip_address": "127.0.0.1", "include_dashboard": False, "object_store_memory": 1 << 27}
try:
    cluster.add_node(num_cpus=0, **node)
    doomed = cluster.add_node(num_cpus=1, **node)

    def progress(activity, done, total):
        """All the work is on the node that dies, so tasks are sure to be lost with it."""
        if activity == "Embedding" and done > 30 and "nodes" not in facts:
            facts["nodes"] = sum(member["Alive"] for member in ray.nodes())
            cluster.remove_node(doomed, allow_graceful=False)
            facts["killed"] = not doomed.any_processes_alive()
            cluster.add_node(num_cpus=1, **node)

    options = {"model": model, "precision": "fp32", "ray": cluster.address}
    searchlab.encode(corpus, output="spread", progress=progress, **options)
    cluster.add_node(num_cpus=1, **node)  # This time two nodes work at once.
    index = searchlab.Index("./index")
    index.update(corpus)
    index.embed(**options)
    facts["missing"] = index.info().vectors[0].missing
finally:
    cluster.shutdown()
Path("facts.json").write_text(json.dumps(facts))
