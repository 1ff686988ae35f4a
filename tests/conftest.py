import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

# Read when the kernels are imported. Timed benchmarks run the kernels that users get.
if "--benchmark-enable" not in sys.argv:
    os.environ.setdefault("ENSEMBLE_CHECK_BOUNDS", "1")
    # Idle threads of BLAS and OpenMP sleep at once. Spinning, they take the core that the other test process needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.pop("RAY_ADDRESS", None)  # no test trains on the user's own cluster

import hypothesis
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def empty_server():
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def private_folders(monkeypatch, tmp_path_factory, empty_server):
    """No test reads or fills the user's own folders, or downloads from anywhere but loopback."""
    monkeypatch.setenv("ENSEMBLE_DATA", str(tmp_path_factory.getbasetemp() / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("ENSEMBLE_MIRROR", empty_server)


def pytest_xdist_auto_num_workers(config):
    """Two processes share out the files. Timed benchmarks need the machine to themselves."""
    files = {argument.partition("::")[0] for argument in config.args}
    is_one_file = len(files) == 1 and files.pop().endswith(".py")
    return 0 if is_one_file or config.getoption("benchmark_enable") else 2


def pytest_addoption(parser):
    parser.addoption("--save-figures", action="store_true", help="write the timed benchmarks' figures to results/")
