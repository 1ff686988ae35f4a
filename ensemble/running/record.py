"""What made a run."""

import platform
from importlib.metadata import version

from llvmlite import binding

from ensemble.experiment.schema import Experiment
from ensemble.scheduling.versions import code_version
from ensemble.storage.bundles import digest
from ensemble.storage.results import Data, DataDigests, Record

_LIBRARIES = ("mf-ensemble", "numpy", "numba", "llvmlite", "scipy", "lightgbm", "ray")


def make_record(experiment: Experiment, data: Data) -> Record:
    settings = experiment.model_dump(mode="json", exclude={"data", "columns", "title", "targets", "tune"})
    libraries = {name: version(name) for name in _LIBRARIES}
    return Record(
        data=DataDigests.model_validate(data, from_attributes=True),
        seed=experiment.seed,
        settings=digest(settings),
        versions={"python": platform.python_version(), **libraries, "code": code_version()},
        processor=f"{platform.machine()} {binding.get_host_cpu_name()}",
    )
