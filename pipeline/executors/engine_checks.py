"""Tries out the Docker engine for `doctor`."""

import io
import ipaddress
import tarfile
import tempfile
import uuid
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

from docker import DockerClient
from docker.errors import APIError
from docker.types import Mount
from docker.utils import version_lt

from pipeline.errors import MachineError
from pipeline.executors.base import Folder, Step
from pipeline.executors.container import explain_missing_mounts
from pipeline.executors.docker import DockerExecutor
from pipeline.executors.engine import engine_errors, owner_labels, remove
from pipeline.executors.engine_setup import EngineSetup
from pipeline.redaction import without_credentials

_OLDEST_API = "1.30"


def check_version(client: DockerClient) -> None:
    if version_lt(found := client.api.api_version, _OLDEST_API):
        raise MachineError(f"The engine's API is {found}, and mounts need {_OLDEST_API} (Docker 17.06). Upgrade it.")


def check_loopback(setup: EngineSetup, urls: Iterable[str]) -> None:
    """`urls` are the mirrors, indexes and proxies that an image build would use."""
    if not setup.builds_reach_loopback and (url := next(filter(_on_loopback, urls), None)):
        raise MachineError(
            f"With this engine ({', '.join(setup.names)}), an image build cannot reach {without_credentials(url)} on "
            "the host's loopback. Use an address that containers can reach, or bring the image with 'docker load'."
        )


def _on_loopback(url: str) -> bool:
    with suppress(ValueError):
        host = urlsplit(url if "://" in url else f"//{url}").hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


def check_mounts(client: DockerClient, cache: Path, others: Iterable[Path]) -> None:
    """Needs no toolchain: the engine checks the mounts when it creates a container, even of an empty image."""
    api, name, empty = client.api, f"rocm-pipeline-{uuid.uuid4().hex[:12]}", io.BytesIO()
    image = f"{name}:latest"  # Podman gives an imported image no other tag
    tarfile.open(fileobj=empty, mode="w").close()
    with engine_errors("checking its mounts"), ExitStack() as cleanup:
        # The engine's machine may have a cache folder of its own, but not this new folder.
        fresh = cleanup.enter_context(tempfile.TemporaryDirectory(dir=cache))
        try:
            api.import_image_from_data(empty.getvalue(), repository=name, tag="latest")
        except APIError:  # an engine that forbids imports can still build, and each step checks its own mounts
            return
        cleanup.callback(_remove_image, client, image)
        cleanup.callback(remove, client, name)
        mounts = [Mount(f"/{number}", str(path), "bind") for number, path in enumerate([fresh, *others])]
        with explain_missing_mounts():
            config = api.create_host_config(mounts=mounts)
            api.create_container(image, ["/none"], name=name, labels=owner_labels(), host_config=config)


def _remove_image(client: DockerClient, tag: str) -> None:
    with suppress(APIError):
        client.api.remove_image(tag)


def check_start(client: DockerClient, image: str, cache: Path) -> None:
    """Runs a step that writes a file, as every build's steps do."""
    with tempfile.TemporaryDirectory(dir=cache) as name:
        folder, log = Path(name), Path(name, "log")
        argv = ("/bin/sh", "-c", ": >written")
        step = Step(name="doctor", argv=argv, cwd="${work}", folders={"work": Folder(folder, True)}, timeout=60)
        if not DockerExecutor(client, image).run(step, log).ok or not (folder / "written").exists():
            said = log.read_text("utf-8", "replace").strip()
            raise MachineError(f"A container cannot write to a folder of the cache: {said}", cache)
