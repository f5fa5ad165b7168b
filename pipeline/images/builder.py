"""The engine's long operations on images: build, pull and push, each logged and within one time limit."""

import io
import re
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docker import DockerClient
from docker.errors import APIError
from requests import Response

from pipeline.errors import MachineError
from pipeline.executors.base import Cancelled
from pipeline.executors.engine import CONNECTION_FAULTS, engine_system, remove
from pipeline.executors.engine_setup import EngineSetup
from pipeline.images.dockerfile import is_executable
from pipeline.paths import cache_root
from pipeline.redaction import MaskedLog, mask
from pipeline.text import printable

NOTE_LABEL = "rocm-pipeline.note"  # labels are inherited, so an image also says how its base was made
_CONTAINER = re.compile(r" ---> Running in ([0-9a-f]{12})\n")


class EngineRefused(Exception):
    """The engine's message on why a build, pull or push failed."""


@dataclass(frozen=True)
class Builder:
    client: DockerClient
    log: MaskedLog
    timeout: float
    began: float
    cancelled: Callable[[], bool]

    def check(self) -> None:
        """Raises if the work should stop."""
        if self.cancelled():
            raise Cancelled
        if time.monotonic() > self.began + self.timeout:
            raise MachineError(f"The image was not ready within its time limit of {self.timeout:g} s.", self.log.path)

    def pull(self, reference: str) -> None:
        self._follow(lambda: self.client.api.pull(reference, stream=True, decode=True))

    def push(self, reference: str) -> None:
        self._follow(lambda: self.client.api.push(reference, stream=True, decode=True))

    def build(
        self, tag: str, files: Mapping[str, Path | bytes], args: Mapping[str, str], dockerfile: str = "Dockerfile"
    ) -> None:
        """`files` is the whole context, by name."""
        options: dict[str, Any] = {}
        if engine_system(self.client) == "linux":
            setup = EngineSetup.of(self.client)
            limits = {"memory": setup.memory_limit} if setup.memory_limit else None
            options = {"network_mode": setup.build_network, "container_limits": limits}
        with tempfile.TemporaryFile(dir=cache_root()) as context:
            with tarfile.open(fileobj=context, mode="w") as archive:
                for name, content in files.items():
                    add_file(archive, name, content)
            context.seek(0)
            self._follow(
                lambda: self.client.api.build(
                    fileobj=context,
                    custom_context=True,
                    dockerfile=dockerfile,
                    tag=tag,
                    buildargs=dict(args),
                    rm=True,
                    forcerm=True,
                    decode=True,
                    **options,
                )
            )

    def _follow(self, start: Callable[[], Iterable[Mapping[str, Any]]]) -> None:
        container = None
        try:
            with self._interruptible():
                for event in start():
                    if "error" in event:
                        raise EngineRefused(self._shown(event["error"]))
                    if running := _CONTAINER.fullmatch(event.get("stream", "")):
                        container = running[1]
                    if "stream" in event:
                        self.log.write(event["stream"].encode())
                    elif "status" in event and not event.get("progressDetail"):
                        self.log.write(f"{event.get('id', '')} {event['status']}\n".lstrip().encode())
        except APIError as error:
            raise EngineRefused(self._shown(str(error.explanation))) from error
        finally:
            if container:  # the engine removes it too, but some time after we disconnect
                with suppress(*CONNECTION_FAULTS):
                    remove(self.client, container)

    def _shown(self, message: str) -> str:
        self.log.write(f"{message}\n".encode())
        return printable(mask(message)).strip()

    @contextmanager
    def _interruptible(self) -> Iterator[None]:
        """Disconnects when the work should stop, which makes the engine cancel it."""
        caller, done = threading.get_ident(), threading.Event()
        responses: list[Response] = []

        def remember(response: Response, **_: object) -> None:  # the client's generators hide their response
            if threading.get_ident() == caller:
                responses.append(response)

        def disconnect() -> None:
            for response in responses:
                with suppress(OSError, RuntimeError, ValueError):  # it has ended already
                    response.raw.shutdown()

        def watch() -> None:
            while not done.wait(0.1):
                try:
                    self.check()
                except (Cancelled, MachineError):
                    disconnect()

        self.client.api.hooks["response"].append(remember)
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        except CONNECTION_FAULTS:
            self.check()
            raise
        finally:
            done.set()
            self.client.api.hooks["response"].remove(remember)
            disconnect()


def add_file(archive: tarfile.TarFile, name: str, content: Path | bytes) -> None:
    """The header holds no owner or time, so that the engine's layer cache holds across checkouts."""
    header = tarfile.TarInfo(name)
    header.size = len(content) if isinstance(content, bytes) else content.stat().st_size
    header.mode = 0o755 if isinstance(content, Path) and is_executable(content) else 0o644
    with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
        archive.addfile(header, file)
