"""Embed the INDEX of the OpenSearch behind `opensearch.sock` with MODEL, on Ray."""

import socket
import sys

from ray_isolation import NODE, confine_ray, relay

confine_ray()

from ray.cluster_utils import Cluster  # noqa: E402

import searchlab  # noqa: E402

name, model = sys.argv[1:]
listener = socket.create_server(("127.0.0.1", 0))
relay(listener, socket.AF_UNIX, "opensearch.sock")
index = searchlab.Index(f"opensearch+http://127.0.0.1:{listener.getsockname()[1]}/{name}")
cluster = Cluster()
try:
    cluster.add_node(num_cpus=1, **NODE)
    index.embed(model, precision="fp32", ray=cluster.address)
finally:
    cluster.shutdown()
