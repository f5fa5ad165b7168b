"""The connection to the container engine, and the labels that identify our containers."""

import errno
import importlib.util
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import Any, Literal

import docker
import psutil
from docker import DockerClient
from docker.context import ContextAPI
from docker.context.config import get_current_context_name
from docker.credentials import StoreError
from docker.errors import APIError, DockerException, NotFound
from urllib3.exceptions import HTTPError

from pipeline.errors import MachineError
from pipeline.redaction import without_credentials

HOST_LABEL = "rocm-pipeline.host"
OWNER_LABEL = "rocm-pipeline.owner"
CONNECTION_FAULTS = (DockerException, OSError, HTTPError, HTTPException)
LOST = "The connection to the Docker engine was lost while {doing}. Check that the engine runs, then try again."
_REMOVAL_SECONDS = 30


def connect() -> DockerClient:
    where = _chosen_address()
    try:
        return docker.from_env(max_pool_size=64)  # asks for the engine's version, so it is also the check
    except CONNECTION_FAULTS as error:
        if "PermissionError" in str(error) or "Access is denied" in str(error):
            raise MachineError(
                f"This user has no permission to use the Docker engine{where}. "
                "Join the 'docker' group and log in again, or use rootless Docker."
            ) from error
        raise MachineError(
            f"No Docker engine answers{where}. Install and start Docker, "
            "or build with this machine's own compilers: --executor host."
        ) from error


def _chosen_address() -> str:
    """For messages: where DOCKER_HOST or the Docker context points. Refuses a choice that cannot work."""
    if address := os.environ.get("DOCKER_HOST"):
        where = f" at {without_credentials(address)}"
    elif (name := os.environ.get("DOCKER_CONTEXT") or get_current_context_name()) == "default":
        return ""
    else:
        try:
            address = ContextAPI.kwargs_from_context(name)["base_url"]
        except Exception as error:  # docker-py raises a bare Exception for a damaged context
            # With a missing context it would use the default engine, which the user did not choose.
            message = f"The Docker context '{name}' does not exist or is damaged. See 'docker context ls'."
            raise MachineError(message) from error
        where = f" at {without_credentials(address)} (Docker context '{name}')"
    if address.startswith("ssh://") and not importlib.util.find_spec("paramiko"):
        raise MachineError(f"The Docker engine{where} needs the Python package paramiko, and a shared file system.")
    return where


def engine_system(client: DockerClient) -> Literal["linux", "windows"]:
    with engine_errors("asking for its system"):
        return "windows" if client.version()["Os"] == "windows" else "linux"


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    """Turns whatever the client library raises into one MachineError."""
    try:
        yield
    except APIError as error:
        raise MachineError(f"The Docker engine refused while {doing}: {error.explanation}") from error
    except (StoreError, *CONNECTION_FAULTS) as error:
        if isinstance(error, StoreError) or type(error) is DockerException:  # such as a missing credential helper
            raise MachineError(f"Docker's own settings failed while {doing}: {error}") from error
        if isinstance(error, OSError) and (error.filename or error.errno in (errno.ENOSPC, errno.EDQUOT)):
            raise MachineError(f"{error.strerror} while {doing}.", error.filename) from error
        raise MachineError(LOST.format(doing=doing)) from error


def inspect_image(client: DockerClient, name: str) -> dict[str, Any] | None:
    try:
        return client.images.get(name).attrs
    except NotFound:
        return None


def owner_labels() -> dict[str, str]:
    return {HOST_LABEL: _host(), OWNER_LABEL: f"{os.getpid()}:{_started(psutil.Process()):.2f}"}


def remove(client: DockerClient, container: str) -> None:
    """Kills and removes the container, and returns when it is gone."""
    deadline = time.monotonic() + _REMOVAL_SECONDS
    while True:
        try:
            client.api.remove_container(container, force=True, v=True)
            return
        except NotFound:
            return
        except APIError as error:
            # A conflict means that the engine is removing it already.
            if error.status_code != HTTPStatus.CONFLICT or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def sweep(client: DockerClient) -> None:
    """Removes the containers whose owner on this host has died."""
    with engine_errors("removing leftover containers"):
        for container in client.api.containers(all=True, filters={"label": f"{HOST_LABEL}={_host()}"}):
            if not _alive(container["Labels"][OWNER_LABEL]):
                remove(client, container["Id"])


def _host() -> str:
    """Process ids mean the same only within one machine and one pid namespace."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}:{namespace.stat().st_ino if namespace.exists() else 0}"


def _started(process: psutil.Process) -> float:
    # Linux derives the start from the boot time, which moves whenever the clock is set.
    return process.create_time() - (psutil.boot_time() if sys.platform == "linux" else 0)


def _alive(owner: str) -> bool:
    pid, started = owner.split(":")
    try:
        process = psutil.Process(int(pid))
        return process.status() != psutil.STATUS_ZOMBIE and abs(_started(process) - float(started)) < 2
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True
