"""A cluster of two loopback nodes with a CPU each, in the folder that it is given.

It prints its address, and then answers a line for each order.
"""

import os
import socket
import sys
from pathlib import Path

from ensemble.scheduling.cluster import connection

NODE = {"num_cpus": 1, "resources": {"TPU": 0}, "include_dashboard": False}
HEAD = {
    "no_monitor": True,
    "include_log_monitor": False,
    "_system_config": {"health_check_initial_delay_ms": 0, "health_check_period_ms": 200},  # quick to miss a node
}

answers = sys.stdout
sys.stdout = sys.stderr  # Ray prints there when a node dies
folder = Path(sys.argv[1], "r")
Path(folder, "ray").mkdir(parents=True)


def connect(*_, **__):
    if not ray.is_initialized():
        connection.connect(ray, nodes.address)


def serve_clients():
    """Ray Client's server, on loopback. It gets a handler of ours, since its own would call a plain `ray.init()`."""
    from ray.util.client.server.server import serve

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return port, serve("127.0.0.1", port, ray_connect_handler=connect)


with connection.safe_start() as ray:
    os.environ["RAY_TMPDIR"] = str(folder)  # where it records its address
    from ray.cluster_utils import Cluster

    nodes = Cluster(shutdown_at_exit=False)
    nodes.add_node(temp_dir=str(folder), **HEAD, **NODE)
    second = nodes.add_node(**NODE)
    taken = []
    print(nodes.address, file=answers, flush=True)
    for order in sys.stdin:
        answer = ""
        match order.strip():
            case "kill a node":
                nodes.remove_node(second, allow_graceful=False)
            case "add a node":
                second = nodes.add_node(**NODE)
            case "add a broken node":
                Path(folder, "numba.py").write_text("raise ImportError('no numba here')")
                second = nodes.add_node(env_vars={"PYTHONPATH": str(folder)}, **NODE)
            case "take a CPU":
                connect()
                taken.append(ray.util.placement_group([{"CPU": 1}]))
                assert taken[-1].wait(60)
            case "free a CPU":
                ray.util.remove_placement_group(taken.pop())
            case "serve clients":
                answer, server = serve_clients()
        print("done", answer, file=answers, flush=True)
