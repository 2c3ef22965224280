"""Joins a Ray cluster, or starts a private one that nothing outside this machine hears of."""

import json
import logging
import os
import secrets
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import ray
from ray._common.network_utils import parse_address
from ray._private import node, ray_constants, services, utils
from ray._raylet import AuthenticationTokenLoader

from geombench.core.bundled import PACKAGE
from geombench.core.errors import InputError, WorkError

OBJECT_STORE_BYTES = 100_000_000
"""Data travels through the home, so Ray's store holds only small messages."""
CONNECT_SECONDS = 20

_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


def given_address(address: str | None) -> str | None:
    """`ray job submit` passes its cluster's address in the environment."""
    address = address or os.environ.get("RAY_ADDRESS")
    return None if address == "local" else address or None


def is_private(address: str | None) -> bool:
    """Whether `connect` would start a Ray of its own."""
    return given_address(address) is None and not ray.is_initialized()


@contextmanager
def connect(address: str | None = None) -> Iterator[None]:
    """A Ray that the caller has already started is used, and left running."""
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0"))
        on_sigterm = signal.getsignal(signal.SIGTERM)
        if address := given_address(address):
            _join(address)
        else:
            _start_private(stack)
        stack.callback(ray.shutdown)
        # Ray has put a native handler there, which aborts with a stack dump.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)
        yield


def _join(address: str) -> None:
    """Workers get this very package, so all nodes run one version of the code."""
    if "://" in address:
        raise InputError(
            f"the Ray address {address} is for remote clients; run this on a node of the cluster "
            "with the address auto or HOST:PORT, or send it there with `ray job submit`"
        )
    job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")).get("runtime_env") or {}
    code = {"py_modules": [str(PACKAGE), *job.get("py_modules", ())], "excludes": ["__pycache__"]}
    # Ray would refuse a submitted job that sets either of those two keys itself.
    os.environ["RAY_OVERRIDE_JOB_RUNTIME_ENV"] = "1"
    try:
        # Ray would try a silent address for a quarter of an hour.
        host, port = parse_address(services.canonicalize_bootstrap_address(address))
        socket.create_connection((host, port), timeout=CONNECT_SECONDS).close()
        ray.init(address=address, runtime_env=code, **_QUIET)
    except (OSError, ValueError, ray.exceptions.RayError) as error:
        raise WorkError(f"cannot join the Ray cluster at {address}: {error}") from error


def _start_private(stack: ExitStack) -> None:
    folder = stack.enter_context(secluded())
    # Workers are killed rather than ended, so their temporary files must go with this folder.
    with mock.patch.dict(os.environ, TMPDIR=folder):
        ray.init(
            address="local",
            num_cpus=_usable_cpus(),
            include_dashboard=False,
            object_store_memory=OBJECT_STORE_BYTES,
            _temp_dir=folder,
            **_QUIET,
        )


def _usable_cpus() -> int:
    """Ray heeds a container's quota, but not the cores that Slurm or `taskset` allow."""
    cpus = max(1, int(utils.get_num_cpus(override_docker_cpu_warning=True)))
    return min(cpus, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cpus


@contextmanager
def secluded() -> Iterator[str]:
    """Ray started in this context stays on loopback behind a token. Yields a folder for it."""
    # Ray's sockets lie in this folder, and a socket's path may be only about 100 bytes long.
    short = "/tmp" if Path("/tmp").is_dir() else None
    settings = {
        # Despite its name, this is the one switch that keeps every listener on loopback.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # Given a token, Ray does not write one into the user's home folder.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    tokens = AuthenticationTokenLoader.instance()
    with (
        tempfile.TemporaryDirectory(prefix="ray-", dir=short, ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, settings),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and usage statistics off, this server probes cloud metadata.
        mock.patch.object(node.Node, "start_api_server"),
    ):
        # Ray opens its folder to all users, so it gets one inside a private one.
        (inner := Path(folder, "ray")).mkdir()
        tokens.reset_cache()
        try:
            yield str(inner)
        finally:
            tokens.reset_cache()
