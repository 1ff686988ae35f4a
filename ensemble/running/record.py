"""What made a run. It holds no environment variable, address, user name or token."""

import platform
from importlib.metadata import version
from typing import Any

from llvmlite import binding

from ensemble.experiment.schema import Experiment
from ensemble.scheduling.versions import code_version
from ensemble.storage.bundles import digest

_LIBRARIES = ("mf-ensemble", "numpy", "numba", "llvmlite", "scipy", "lightgbm", "ray")


def make_record(experiment: Experiment, data: dict[str, Any]) -> dict[str, Any]:
    """`data` is the run's description of its data."""
    return {
        "format": 1,
        "data": {key: data[key] for key in ("name", "digest", "split_digest", "answers_digest")},
        "seed": experiment.seed,
        "settings": digest(experiment.model_dump(mode="json", exclude={"data", "columns", "title", "targets", "tune"})),
        "versions": {
            "python": platform.python_version(),
            **{name: version(name) for name in _LIBRARIES},
            "code": code_version(),
        },
        "processor": f"{platform.machine()} {binding.get_host_cpu_name()}",
    }
