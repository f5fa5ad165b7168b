"""A step is data; an executor runs it."""

import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

KILLED = 137  # the exit status of a step that met its time limit
_PLACEHOLDER = re.compile(r"\$\{([\w.-]+)\}")


def expand(text: str, values: Mapping[str, str]) -> str:
    """Replaces each `${name}` that `values` has, and leaves the others as they are."""
    return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), text)


@dataclass(frozen=True)
class Folder:
    path: Path  # on the host
    writable: bool = False


@dataclass(frozen=True, kw_only=True)
class Step:
    """In `argv`, `env`, `path` and `cwd`, `${name}` stands for a folder of `folders` and `${jobs}` for `jobs`."""

    name: str
    argv: tuple[str, ...]
    cwd: str
    folders: Mapping[str, Folder]
    timeout: float  # seconds
    env: Mapping[str, str] = field(default_factory=dict)
    path: tuple[str, ...] = ()  # goes before the toolchain's own PATH
    network: bool = False  # also brings the host's proxies, pip settings and certificates
    pass_env: tuple[str, ...] = ()  # host variables to pass on; their values never reach a log or a record
    gpus: Literal["amd", "nvidia"] | None = None
    jobs: int = 1
    memory: int | None = None  # bytes; by default the toolchain's limit
    processes: int | None = None  # threads count too


@dataclass(frozen=True)
class Outcome:
    exit_code: int
    seconds: float
    timed_out: bool = False
    out_of_memory: bool = False
    out_of_processes: bool = False

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and not self.timed_out


class Executor(Protocol):
    """Safe to share between threads."""

    @property
    def name(self) -> str: ...

    @property
    def isolated(self) -> bool: ...

    @property
    def identity(self) -> str:
        """For cache keys: the image id, or on the host a fingerprint of the toolchain."""

    def locate(self, name: str, folder: Folder) -> str:
        """The path at which a step sees the folder."""

    def run(self, step: Step, log: Path) -> Outcome:
        """Appends the step's output to `log` as it comes. Raises MachineError if the step could not be run."""

    def session(self) -> AbstractContextManager[None]:
        """Lets the calling thread's consecutive steps share a container while their folders and limits are equal."""

    def interact(self, step: Step) -> int:
        """Runs the step on the caller's terminal."""

    def cancel(self) -> None:
        """Kills every running step. Those calls of `run`, and all later ones, raise Cancelled."""


class Cancelled(Exception):
    """The user interrupted the run."""


@contextmanager
def time_limit(seconds: float, kill: Callable[[], None]) -> Iterator[threading.Event]:
    """Calls `kill` if the block lasts longer than `seconds`, and sets the event that it yields."""
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        kill()

    timer = threading.Timer(seconds, expire)
    timer.daemon = True
    timer.start()
    try:
        yield expired
    finally:
        timer.cancel()
        timer.join()


def container_path(name: str, *, windows: bool) -> str:
    """Where a container sees the folder `name`."""
    return "\\".join(["C:", *name.split(".")]) if windows else "/" + name.replace(".", "/")


def placeholders(executor: Executor, step: Step) -> dict[str, str]:
    """What each `${name}` of `step` stands for."""
    return {"jobs": str(step.jobs)} | {name: executor.locate(name, folder) for name, folder in step.folders.items()}
