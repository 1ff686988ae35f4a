from .rig.fixtures import bench, local_ray, nodes, plugin, running_nodes, shared_local_ray  # noqa: F401
