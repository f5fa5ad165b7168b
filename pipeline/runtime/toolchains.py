"""From a matrix's toolchain to an executor that is ready for steps."""

import dataclasses
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pipeline.config.matrix import Toolchain
from pipeline.errors import MachineError
from pipeline.executors.base import Cancelled, Executor, Folder, Step
from pipeline.plan.cells import Cell
from pipeline.record.folder import read_json, write_json
from pipeline.record.run import ToolchainRecord
from pipeline.single_flight import SingleFlight
from pipeline.store.digests import digest
from pipeline.store.entries import Store

if TYPE_CHECKING:
    from docker import DockerClient

HOST_SYSTEM = {"win32": "windows"}.get(sys.platform, sys.platform)
IMAGE_SECONDS = 2 * 3600
_VERSION_SECONDS = 120


@dataclass(frozen=True)
class PreparedToolchain:
    executor: Executor
    record: ToolchainRecord


class Toolchains:
    def __init__(self, store: Store, notify: Callable[[str], None], executor: str | None = None) -> None:
        self._store = store
        self._notify = notify
        self._forced = executor
        self._once = SingleFlight()
        self._executors: list[Executor] = []
        self._cancelled = threading.Event()

    def kind(self, cell: Cell) -> str:
        toolchain = cell.toolchain
        has_image = toolchain.dockerfile or toolchain.image
        return (self._forced or toolchain.executor) if has_image else "host"

    def system(self, cell: Cell) -> str:
        """The system on which this machine would run the cell's steps."""
        if self.kind(cell) == "host":
            return HOST_SYSTEM
        from pipeline.executors.engine import engine_system

        return self._once("system", lambda: engine_system(self._client()))

    def obstacle(self, cell: Cell) -> str | None:
        """Why this machine cannot build the cell. Raises MachineError if it needs an engine and none answers."""
        wanted = cell.toolchain.builds_on
        if wanted != (system := self.system(cell)):
            where = "this machine" if self.kind(cell) == "host" else "this Docker engine"
            return f"builds on {wanted}, and {where} runs {system}"
        return None

    def for_tests(self, cell: Cell) -> Cell:
        """Returns the cell with its test image in the builder's place."""
        toolchain, image = cell.toolchain, cell.toolchain.test_image
        if not image or self.kind(cell) == "host":
            return cell
        changes: dict[str, object] = {
            **dict(image),
            "python": image.python or toolchain.python,
            "versions": {},
            "test_image": None,
        }
        return dataclasses.replace(cell, toolchain=toolchain.model_copy(update=changes))

    def ready(self, cell: Cell) -> PreparedToolchain:
        """Builds the image if need be, so the first call belongs in the main thread, where Ctrl-C arrives."""
        return self._once((cell.toolchain_name, cell.toolchain.model_dump_json()), lambda: self._prepare(cell))

    def described(self, cell: Cell) -> ToolchainRecord:
        """With the versions of its tools. Raises MachineError if one of them does not answer."""
        ready = self.ready(cell)
        versions = self._once(("versions", id(ready)), lambda: self._versions(ready.executor, cell.toolchain))
        return replace(ready.record, versions=versions)

    def cancel(self) -> None:
        self._cancelled.set()
        for executor in list(self._executors):
            executor.cancel()

    def _client(self) -> "DockerClient":
        from pipeline.executors.engine import connect

        return self._once("client", connect)

    def _prepare(self, cell: Cell) -> PreparedToolchain:
        ready = self._on_host(cell) if self.kind(cell) == "host" else self._in_docker(cell)
        self._executors.append(ready.executor)
        if self._cancelled.is_set():
            raise Cancelled
        return ready

    def _on_host(self, cell: Cell) -> PreparedToolchain:
        from pipeline.executors.host import HostExecutor

        toolchain = cell.toolchain
        executor = HostExecutor(list(toolchain.versions.values()), toolchain.setup, toolchain.path)
        record = ToolchainRecord(
            name=cell.toolchain_name, executor="host", isolated=False, fingerprint=executor.identity
        )
        return PreparedToolchain(executor, record)

    def _in_docker(self, cell: Cell) -> PreparedToolchain:
        from pipeline.executors.docker import DockerExecutor
        from pipeline.images.ensure import ensure_image

        toolchain = cell.toolchain
        log = self._store.root / "logs" / f"image-{cell.toolchain_name}.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        image = ensure_image(
            self._client(),
            dockerfile=toolchain.dockerfile,
            reference=toolchain.image,
            args=toolchain.args,
            registry=toolchain.registry,
            push=toolchain.push,
            log=log,
            notify=self._notify,
            timeout=IMAGE_SECONDS,
        )
        record = ToolchainRecord(
            name=cell.toolchain_name,
            executor="docker",
            isolated=True,
            image=image.tag,
            image_id=image.id,
            notes=list(image.notes),
        )
        executor = DockerExecutor(self._client(), image.id, toolchain.limits.memory, toolchain.limits.processes)
        return PreparedToolchain(executor, record)

    def _versions(self, executor: Executor, toolchain: Toolchain) -> dict[str, str]:
        if not toolchain.versions:
            return {}
        with self._store.slot(digest("versions", executor.identity, toolchain.versions, toolchain.path)) as slot:
            if not (entry := slot.finished()):
                draft = slot.draft()
                with executor.session():
                    found = [_ask_version(executor, toolchain, name, draft) for name in toolchain.versions]
                write_json(draft / "versions.json", {name: text for part in found for name, text in part.items()})
                entry = slot.publish()
            return read_json(entry / "versions.json", dict[str, str])


def _ask_version(executor: Executor, toolchain: Toolchain, name: str, scratch: Path) -> dict[str, str]:
    """A command that lists `name version` lines gives an entry for each; any other gives its first line."""
    argv, log = tuple(toolchain.versions[name]), scratch / f"{name}.log"
    step = Step(
        name="versions",
        argv=argv,
        cwd="${scratch}",
        folders={"scratch": Folder(scratch)},
        timeout=_VERSION_SECONDS,
        path=tuple(toolchain.path),
    )
    outcome = executor.run(step, log)
    lines = log.read_text("utf-8", "replace").strip().splitlines() or [""]
    if not outcome.ok:
        raise MachineError(f"the toolchain's '{' '.join(argv)}' failed with status {outcome.exit_code}: {lines[-1]}")
    pairs = [line.split() for line in lines]
    is_list = len(pairs) > 1 and all(len(pair) == 2 for pair in pairs)
    return dict(pairs) if is_list else {name: lines[0]}
