"""Runs steps in containers."""

import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil
from docker import DockerClient
from docker.types import DeviceRequest

from pipeline.errors import MachineError
from pipeline.executors.base import KILLED, Cancelled, Folder, Outcome, Step, container_path, time_limit
from pipeline.executors.container import HOME, Container, ContainerGone, DiedAtStart
from pipeline.executors.engine import CONNECTION_FAULTS, LOST, engine_errors, engine_system, sweep
from pipeline.executors.engine_setup import EngineSetup
from pipeline.executors.environment import Launch, prepare
from pipeline.executors.gpus import amd_devices
from pipeline.executors.network import PIP_FILE
from pipeline.redaction import MaskedLog
from pipeline.text import printable

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_SHARED_MEMORY = "16g"  # PyTorch's workers need more than Docker's 64 MB, and only what they use is allocated
_OOM_SCORE = 500  # if steps side by side exhaust the machine, the kernel kills one of them and not its services


@dataclass
class _Session:
    container: Container | None = None
    settings: object = None  # everything that is fixed when a container starts


class DockerExecutor:
    name = "docker"
    isolated = True

    def __init__(
        self, client: DockerClient, image_id: str, memory: int | None = None, processes: int | None = None
    ) -> None:
        """`memory` and `processes` limit each step that has no limit of its own."""
        self._memory, self._processes = memory, processes
        self.identity = image_id
        self._client = client
        self._lock = threading.RLock()  # cancel() may interrupt its own thread, from a signal handler
        self._containers: set[Container] = set()
        self._cancelled = False
        self._thread = threading.local()

    def locate(self, name: str, folder: Folder) -> str:
        return container_path(name, windows=self._windows)

    @contextmanager
    def session(self) -> Iterator[None]:
        if hasattr(self._thread, "session"):
            yield
            return
        session = self._thread.session = _Session()
        try:
            yield
        finally:
            del self._thread.session
            self._discard(session)

    def run(self, step: Step, log: Path) -> Outcome:
        launch = self._prepare(step)
        with self.session(), MaskedLog(log) as output, self._faults(step, output):
            outcome = self._execute(self._container_for(step, launch), step, launch, output)
            if self._cancelled:
                raise Cancelled
            if outcome.timed_out:
                output.note(f"step '{step.name}' timed out after {step.timeout:g} s and was killed")
            if outcome.out_of_memory:
                output.note(f"step '{step.name}' ran out of memory, and the kernel killed one of its processes")
            if outcome.out_of_processes:
                output.note(f"step '{step.name}' reached its limit on processes, and the kernel refused it more")
            if outcome.timed_out or self._windows:  # Windows has no supervisor to clear up after a step
                self._discard(self._thread.session)
            return outcome

    def interact(self, step: Step) -> int:
        if not (command := shutil.which("docker")):
            raise MachineError("A terminal in a container needs the 'docker' command. Install Docker's client.")
        launch = self._prepare(step)
        with self.session(), self._faults(step):
            container = self._container_for(step, launch, {"TERM": os.environ.get("TERM", "dumb")} | launch.env)
            terminal = "-it" if os.isatty(0) else "-i"
            return subprocess.call([command, "exec", terminal, "-w", launch.cwd, container.name, *launch.argv])

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            removals = [threading.Thread(target=container.remove) for container in self._containers]
        for removal in removals:
            removal.start()
        for removal in removals:
            removal.join(timeout=10)

    def _execute(self, container: Container, step: Step, launch: Launch, output: MaskedLog) -> Outcome:
        began = time.monotonic()
        with time_limit(step.timeout, container.remove) as expired:
            try:
                status = container.execute(launch.argv, launch.cwd, launch.env, output.write, step.timeout)
                memory, processes = container.kill_leftovers()
            except (ContainerGone, *CONNECTION_FAULTS):
                if not expired.is_set():
                    raise
        if expired.is_set():
            return Outcome(KILLED, time.monotonic() - began, timed_out=True)
        seconds, failed = time.monotonic() - began, status != 0
        return Outcome(status, seconds, out_of_memory=memory and failed, out_of_processes=processes and failed)

    @contextmanager
    def _faults(self, step: Step, output: MaskedLog | None = None) -> Iterator[None]:
        """Names the cause when a step is cut short, and removes its container so that no later step gets it."""
        session: _Session = self._thread.session
        doing = f"running step '{step.name}'"
        try:
            with engine_errors(doing):
                try:
                    yield
                except DiedAtStart as error:
                    if output:
                        output.write(error.args[0])
                    said = printable(error.args[0][-2000:].decode(errors="replace")).strip() or "it printed nothing"
                    raise MachineError(f"The container of step '{step.name}' died at its start: {said}") from error
                except (ContainerGone, *CONNECTION_FAULTS) as error:
                    if self._cancelled:
                        raise Cancelled from None
                    if session.container and session.settings and session.container.was_stopped():
                        raise MachineError(
                            f"The container of step '{step.name}' was killed from outside, or its connection to "
                            "the Docker engine was lost. Run the same command again."
                        ) from error
                    if isinstance(error, ContainerGone):
                        raise MachineError(LOST.format(doing=doing)) from error
                    raise
        except BaseException:
            self._discard(session)
            raise

    def _container_for(self, step: Step, launch: Launch, env: Mapping[str, str] | None = None) -> Container:
        session: _Session = self._thread.session
        mounts = {self.locate(name, folder): folder for name, folder in launch.folders.items()}
        # A folder that was wiped and made again has a new inode, and an old mount would not follow it.
        inodes = {inside: folder.path.stat().st_ino for inside, folder in mounts.items()}
        settings = (mounts, inodes, step.network, step.gpus, step.memory, step.processes, env)
        if session.container is None or session.settings != settings:
            self._discard(session)
            with self._lock:
                if self._cancelled:
                    raise Cancelled
                session.container = Container(self._client, windows=self._windows, podman=self._setup.podman)
                self._containers.add(session.container)
            sweep(self._client)
            session.container.start(self.identity, mounts, self._user, env or {}, self._limits(step))
            session.settings = settings
        return session.container

    def _discard(self, session: _Session) -> None:
        if session.container is not None:
            session.container.remove()
            with self._lock:
                self._containers.discard(session.container)
        session.container = session.settings = None

    def _prepare(self, step: Step) -> Launch:
        if self._cancelled:
            raise Cancelled
        return prepare(self, step, self._base_environment, windows=self._windows)

    def _limits(self, step: Step) -> dict[str, Any]:
        if self._windows:
            if step.gpus:
                raise MachineError(f"Step '{step.name}' needs a GPU, which Windows containers lack. Use the host.")
            # Under Hyper-V isolation the defaults are 1 GB and two processors.
            memory = step.memory or self._memory or psutil.virtual_memory().total
            return {"network_mode": "nat" if step.network else "none", "mem_limit": memory, "cpu_count": os.cpu_count()}
        setup = self._setup
        limits: dict[str, Any] = {
            "init": True,
            "network_mode": "host" if step.network else "none",  # reaches a proxy or index on loopback
            "shm_size": _SHARED_MEMORY,
            "security_opt": setup.security_options,
            "oom_score_adj": _OOM_SCORE,
            "pids_limit": step.processes or self._processes or setup.process_limit,
        }
        groups = set() if sys.platform == "win32" else set(os.getgroups())
        if most := step.memory or self._memory or setup.memory_limit:
            limits |= {"mem_limit": most, "memswap_limit": most}
        if step.gpus == "amd":
            limits["devices"] = [str(device) for device in amd_devices()]
            groups |= {device.stat().st_gid for device in amd_devices() if device.exists()}
        if step.gpus == "nvidia":
            limits["device_requests"] = [DeviceRequest(count=-1, capabilities=[["gpu"]])]
        if setup.userns_remap:
            limits["userns_mode"] = "host"
        if not setup.root_is_caller:
            limits["group_add"] = sorted(map(str, groups))
        return limits

    @cached_property
    def _windows(self) -> bool:
        return engine_system(self._client) == "windows"

    @cached_property
    def _setup(self) -> EngineSetup:
        return EngineSetup.of(self._client)

    @property
    def _user(self) -> str:
        """The user in the container whose files belong to the caller outside it."""
        if sys.platform == "win32":
            return ""
        return "0:0" if self._setup.root_is_caller else f"{os.getuid()}:{os.getgid()}"

    @cached_property
    def _base_environment(self) -> dict[str, str]:
        with engine_errors("reading the image"):
            variables = self._client.images.get(self.identity).attrs["Config"].get("Env") or ()
        of_image = dict(variable.partition("=")[::2] for variable in variables)
        if self._windows:
            return of_image
        if of_image.get("PIP_CONFIG_FILE") == PIP_FILE:  # it holds the settings of the machine that built the image
            of_image["PIP_CONFIG_FILE"] = ""
        # The caller's uid has no entry in the image's passwd file, and some programs crash without a name for it.
        user = {"HOME": HOME, "USER": "builder", "LOGNAME": "builder"}
        return {"PATH": _DEFAULT_PATH, "LANG": "C.UTF-8"} | of_image | user
