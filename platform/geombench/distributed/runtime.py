"""Joins a Ray cluster, or starts a private one that nothing outside this machine hears of."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import ray
from ray._private import node, ray_constants
from ray._raylet import AuthenticationTokenLoader

from geombench.core.bundled import PACKAGE
from geombench.core.errors import WorkError

OBJECT_STORE_BYTES = 100_000_000
"""Data travels through the home, so Ray's store holds only small messages."""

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
        if address := given_address(address):
            _join(address)
        else:
            _start_private(stack)
        stack.callback(ray.shutdown)
        yield


def _join(address: str) -> None:
    """Workers get this very package, so all nodes run one version of the code."""
    code = {"py_modules": [str(PACKAGE)], "excludes": ["__pycache__"]}
    try:
        ray.init(address=address, runtime_env=code, **_QUIET)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise WorkError(f"cannot join the Ray cluster at {address}: {error}") from error


def _start_private(stack: ExitStack) -> None:
    # Ray's sockets lie in this folder, and a socket's path may be only about 100 bytes long.
    short = "/tmp" if Path("/tmp").is_dir() else None
    folder = stack.enter_context(
        tempfile.TemporaryDirectory(prefix="ray-", dir=short, ignore_cleanup_errors=True)
    )
    os.environ |= {
        # Despite its name, this is the one switch that keeps every listener on loopback.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # Given a token, Ray does not write one into the user's home folder.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    tokens = AuthenticationTokenLoader.instance()
    tokens.reset_cache()
    stack.callback(tokens.reset_cache)
    stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
    # Even with the dashboard and usage statistics off, this server probes cloud metadata addresses.
    with mock.patch.object(node.Node, "start_api_server"):
        ray.init(
            address="local",
            include_dashboard=False,
            object_store_memory=OBJECT_STORE_BYTES,
            _temp_dir=folder,
            **_QUIET,
        )
