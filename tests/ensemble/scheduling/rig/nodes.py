"""A cluster of two loopback nodes with a CPU each. It prints its address, then answers a line for each order."""

import os
import sys
from pathlib import Path

from ensemble.scheduling import cluster

NODE = {"num_cpus": 1, "resources": {"TPU": 0}, "include_dashboard": False}
QUICK_TO_MISS_A_NODE = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 200}

with cluster.safe_start() as (ray, folder), cluster._without_helpers(ray):
    os.environ["RAY_TMPDIR"] = folder  # where it records its address
    Path(folder, "ray").mkdir()
    from ray.cluster_utils import Cluster

    nodes = Cluster(shutdown_at_exit=False)
    nodes.add_node(temp_dir=folder, _system_config=QUICK_TO_MISS_A_NODE, **NODE)
    second, taken = nodes.add_node(**NODE), []
    print(nodes.address, flush=True)
    for order in sys.stdin:
        match order.strip():
            case "kill a node":
                nodes.remove_node(second, allow_graceful=False)
            case "add a node":
                second = nodes.add_node(**NODE)
            case "add a broken node":
                Path(folder, "numba.py").write_text("raise ImportError('no numba here')")
                second = nodes.add_node(env_vars={"PYTHONPATH": folder}, **NODE)
            case "take a CPU":
                if not ray.is_initialized():
                    cluster._connect(ray, address=nodes.address)
                taken.append(ray.util.placement_group([{"CPU": 1}]))
                assert taken[-1].wait(60)
            case "free a CPU":
                ray.util.remove_placement_group(taken.pop())
        print("done", flush=True)
    ray.shutdown()
