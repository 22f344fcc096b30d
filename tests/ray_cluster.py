"""Encode CORPUS with MODEL on two Ray nodes on loopback, and kill one midway."""

import json
import socket
import sys
from pathlib import Path

from ray_isolation import NODE, confine_ray

confine_ray()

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
try:
    cluster.add_node(num_cpus=0, **NODE)
    doomed = cluster.add_node(num_cpus=1, **NODE)

    def progress(activity, done, total):
        """All the work is on the node that dies, so tasks are sure to be lost with it."""
        if activity == "Embedding" and done > 30 and "nodes" not in facts:
            facts["nodes"] = sum(member["Alive"] for member in ray.nodes())
            cluster.remove_node(doomed, allow_graceful=False)
            facts["killed"] = not doomed.any_processes_alive()
            cluster.add_node(num_cpus=1, **NODE)

    options = {"model": model, "precision": "fp32", "ray": cluster.address}
    searchlab.encode(corpus, output="spread", progress=progress, **options)
    cluster.add_node(num_cpus=1, **NODE)  # This time two nodes work at once.
    index = searchlab.Index("./index")
    index.update(corpus)
    index.embed(**options)
    facts["missing"] = index.info().vectors[0].missing
finally:
    cluster.shutdown()
Path("facts.json").write_text(json.dumps(facts))
