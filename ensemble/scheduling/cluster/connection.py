"""Starting a local Ray safely, and joining a cluster. Both change their process for good, so only a driver may.

A plain `ray.init()` asks cloud metadata services about the machine and listens on every interface, and no argument
stops either. `safe_start` does, with environment variables that Ray reads on import and one patch of a private name.
Read Ray's start-up code again before changing `CHECKED_RELEASE`. Joining a cluster works with any release.
"""

import contextlib
import importlib.metadata
import logging
import os
import re
import secrets
import socket
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from ensemble.errors import EnsembleError, InputError

CHECKED_RELEASE = "2.61"
AUTO = "auto"  # the address with which Ray finds the cluster that this machine is a node of

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the current folder and install packages
    "RAY_ENABLE_AUTO_CONNECT": "0",  # a stray call would start a plain Ray
}
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # on Linux too, despite the name
_OF_ANOTHER_CLUSTER = ("RAY_ADDRESS", "RAY_REDIS_ADDRESS", "RAY_RUNTIME_ENV_HOOK", "RAY_JOB_CONFIG_JSON_ENV_VAR")

_ADDRESS = re.compile(r"(?:ray://)?(?P<host>[^/\s]+):(?P<port>[0-9]{1,5})")
_CONNECT_SECONDS = 10


class UnsafeStartError(EnsembleError):
    """A local Ray was not started, because it might have reached beyond this machine."""


def summary(error: Exception) -> str:
    """One line. The first line of Ray's own errors says what happened, and the last line of a traceback does."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    is_traceback = any(line.lstrip().startswith('File "') for line in lines)
    return lines[-1 if is_traceback else 0].strip()


def running_ray() -> Any:
    """The module `ray`, if this program has connected to Ray by itself, and otherwise None."""
    ray = sys.modules.get("ray")
    return ray if ray is not None and ray.is_initialized() else None


def _check_release(release: str) -> None:
    if not release.startswith(f"{CHECKED_RELEASE}."):
        raise UnsafeStartError(
            f"only Ray {CHECKED_RELEASE} is known to start without reaching beyond this machine, and this is {release} "
            f'(pip install "ray=={CHECKED_RELEASE}.*" installs it)'
        )


def check_local_start() -> None:
    """Raise UnsafeStartError for what can be told without importing Ray. Any process may call this."""
    if sys.platform == "win32":
        raise UnsafeStartError("a local Ray is not started on Windows")
    _check_release(importlib.metadata.version("ray"))


@contextlib.contextmanager
def safe_start() -> Iterator[Any]:
    """Give the module `ray`, set up so that the nodes started in the block keep to loopback and require a token.

    Raises:
        UnsafeStartError: If that cannot be made sure of. Nothing has been started.
    """
    check_local_start()
    if "ray" in sys.modules:
        raise UnsafeStartError("Python's start-up imports Ray, before its loopback settings can be made")
    os.environ.update(_ALWAYS | _LOOPBACK, RAY_AUTH_MODE="token")
    if not os.environ.get("RAY_AUTH_TOKEN"):
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)  # so that none is written to ~/.ray
    for name in _OF_ANOTHER_CLUSTER:
        os.environ.pop(name, None)

    import ray

    _check_release(ray.__version__)
    from ray._private import ray_constants, services

    if ray_constants.ENABLE_RAY_CLUSTER or ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV:
        raise UnsafeStartError("Ray did not take the loopback settings")
    # Safety needs this patch: even without a dashboard, the API server's process asks cloud metadata addresses.
    with mock.patch.object(services, "start_api_server", return_value=("", None)):
        yield ray


@contextlib.contextmanager
def _away_from_the_current_folder() -> Iterator[None]:
    """Ray puts the current folder first on its workers' path, where a user's `random.py` would hide the real one."""
    if folders := os.environ.get("PYTHONPATH"):
        os.environ["PYTHONPATH"] = os.pathsep.join(str(Path(folder).absolute()) for folder in folders.split(os.pathsep))
    if token_file := os.environ.get("RAY_AUTH_TOKEN_PATH"):
        os.environ["RAY_AUTH_TOKEN_PATH"] = str(Path(token_file).absolute())
    with contextlib.chdir(sysconfig.get_path("stdlib")):  # which is on that path anyway
        yield


def connect(ray: Any, address: str, **options: Any) -> None:
    """`ray.init`, quietly. Only `start_local` may pass the address `local`."""
    with _away_from_the_current_folder():
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False, **options)


def start_local(cores: int, store_bytes: int, folder: Path) -> Any:
    """Start a Ray on this machine and connect to it.

    Args:
        cores: How many CPUs it offers.
        store_bytes: The size of its object store.
        folder: A private folder with a short path, for its sockets and logs.

    Returns:
        The module `ray`.
    """
    own_folder = folder / "r"  # Ray opens its folder to all users, so it goes within the private one
    own_folder.mkdir()
    with safe_start() as ray:
        try:
            connect(
                ray,
                "local",
                include_dashboard=False,
                num_cpus=cores,
                num_gpus=0,
                resources={"TPU": 0},  # detecting them asks a metadata service
                object_store_memory=store_bytes,
                _temp_dir=str(own_folder),
            )
        except Exception as error:  # Ray raises plain ones
            raise EnsembleError(f"could not start Ray: {summary(error)}; --workers 1 does without it") from None
    return ray


class Server(NamedTuple):
    host: str
    port: int


def server_at(address: str) -> Server | None:
    """The host and port of a cluster's address, or None for `auto`.

    Raises:
        InputError: For any other text. Ray would take some of it as an order to start a plain local Ray.
    """
    if address == AUTO:
        return None
    parts = _ADDRESS.fullmatch(address)
    if parts is None or not 0 < int(parts["port"]) < 2**16:
        raise InputError(
            f"a cluster's address (--address, or else RAY_ADDRESS) is its head's host:port, ray://host:port or auto, "
            f"not {address!r}; --address local trains on this machine"
        )
    return Server(parts["host"].strip("[]"), int(parts["port"]))


def _cannot_join(address: str, error: Exception) -> InputError:
    needs = "have its token" if address.startswith("ray://") else "be one of its nodes, and have its token"
    return InputError(f"could not join the Ray cluster at {address}: {error}\nThis machine must {needs}")


def check_answers(address: str) -> None:
    """Raise InputError if nothing listens at a cluster's address, which Ray would take minutes to tell."""
    server = server_at(address)
    if server is not None:
        try:
            socket.create_connection(server, _CONNECT_SECONDS).close()
        except OSError as error:
            raise _cannot_join(address, error) from None


def join(address: str) -> Any:
    """Connect to the cluster at `address`, and give the module `ray`."""
    server = server_at(address)
    os.environ.pop("RAY_ADDRESS", None)  # it would override `auto`, and its value `local` would start a plain Ray
    os.environ.update(_ALWAYS, RAY_gcs_server_port_wait_time_s="1")  # one try, not minutes of them
    if server is not None and server.host in ("localhost", "127.0.0.1", "::1"):
        for name, value in _LOOPBACK.items():  # or Ray would look up this machine's outward address and use that
            os.environ.setdefault(name, value)

    import ray

    try:
        connect(ray, address)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise _cannot_join(address, error) from None
    return ray
