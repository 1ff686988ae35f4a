from .rig import bench, nodes, plugin, running_nodes  # noqa: F401
