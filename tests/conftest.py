import os
import sys

# Read when the kernels are imported. Timed benchmarks run the kernels that users get.
if "--benchmark-enable" not in sys.argv:
    os.environ.setdefault("ENSEMBLE_CHECK_BOUNDS", "1")

import hypothesis
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_folders(monkeypatch, tmp_path_factory):
    """No test reads or fills the user's own folders."""
    monkeypatch.setenv("ENSEMBLE_DATA", str(tmp_path_factory.getbasetemp() / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
