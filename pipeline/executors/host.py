"""Runs steps directly on this machine."""

import hashlib
import os
import subprocess
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property
from pathlib import Path

from pipeline.errors import MachineError
from pipeline.executors.base import KILLED, Cancelled, Folder, Outcome, Step, time_limit
from pipeline.executors.environment import Launch, prepare
from pipeline.executors.process_tree import ProcessTree
from pipeline.executors.toolchain import environment_after, find_program, fingerprint, minimal_environment
from pipeline.paths import cache_root
from pipeline.redaction import MaskedLog
from pipeline.single_flight import SingleFlight

_NOT_FOUND = 127
_SEPARATORS = {os.pathsep, ";"}
_DRAIN_SECONDS = 2  # a detached server may hold the step's output open for ever


class HostExecutor:
    name = "host"
    isolated = False

    def __init__(
        self,
        fingerprint_commands: Sequence[Sequence[str]] = (),
        setup_script: str | None = None,
        path: Sequence[str] = (),
    ) -> None:
        """`path` holds the toolchain's folders that its steps put before PATH, so that their tools count too."""
        self._path = path
        self._fingerprint_commands = fingerprint_commands
        self._setup_script = setup_script
        self._lock = threading.RLock()  # cancel() may interrupt its own thread, from a signal handler
        self._once = SingleFlight()
        self._trees: set[ProcessTree] = set()
        self._cancelled = False

    @cached_property
    def identity(self) -> str:
        base = self._base_environment()
        return fingerprint(base | {"PATH": os.pathsep.join([*self._path, base["PATH"]])}, self._fingerprint_commands)

    def locate(self, name: str, folder: Folder) -> str:
        return str(_alias(folder.path.absolute()))

    def session(self) -> AbstractContextManager[None]:
        return nullcontext()

    def run(self, step: Step, log: Path) -> Outcome:
        launch = self._prepare(step)
        with MaskedLog(log) as output:
            if not (program := _program(step, launch)):
                output.note(f"{launch.argv[0]}: no such program")
                return Outcome(_NOT_FOUND, 0)
            tree = self._start(step, [program, *launch.argv[1:]], launch)
            try:
                outcome = _watch(tree, step.timeout, output)
            except BaseException:
                tree.kill()
                raise
            finally:
                with self._lock:
                    self._trees.discard(tree)
            if self._cancelled:
                raise Cancelled
            if outcome.timed_out:
                output.note(f"step '{step.name}' timed out after {step.timeout:g} s and was killed")
            return outcome

    def interact(self, step: Step) -> int:
        launch = self._prepare(step)
        if not (program := _program(step, launch)):
            return _NOT_FOUND
        env = {"TERM": os.environ.get("TERM", "dumb")} | launch.env
        return subprocess.call([program, *launch.argv[1:]], cwd=launch.cwd, env=env)

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            trees = list(self._trees)
        for tree in trees:
            tree.kill()

    def _start(self, step: Step, argv: list[str], launch: Launch) -> ProcessTree:
        with self._lock:
            if self._cancelled:
                raise Cancelled
            try:
                tree = ProcessTree(argv, launch.cwd, launch.env)
            except OSError as error:
                raise MachineError(f"Step '{step.name}' could not start: {error.strerror}.", error.filename) from error
            self._trees.add(tree)
            return tree

    def _prepare(self, step: Step) -> Launch:
        if self._cancelled:
            raise Cancelled
        base = self._base_environment()
        if step.gpus and (libraries := os.environ.get("LD_LIBRARY_PATH")):  # the GPU driver is often found only here
            base = {"LD_LIBRARY_PATH": libraries} | base
        launch = prepare(self, step, base, windows=os.name == "nt")
        for folder in launch.folders.values():
            _make_alias(step, folder.path.absolute())
        return launch

    def _base_environment(self) -> dict[str, str]:
        script, minimal = self._setup_script, minimal_environment()
        return self._once("environment", lambda: environment_after(script, minimal) if script else minimal)


def _alias(folder: Path) -> Path:
    """A path with ':' or ';' would be split in PATH and in CMake's lists, so steps get a link to it instead."""
    if not _SEPARATORS & set(str(folder)) or folder.is_relative_to(cache := cache_root()):
        return folder
    return cache / "links" / hashlib.sha256(bytes(folder)).hexdigest()[:16]


def _make_alias(step: Step, folder: Path) -> None:
    if (alias := _alias(folder)) == folder:
        return
    if _SEPARATORS & set(str(alias)):
        raise MachineError(f"Step '{step.name}' cannot run with ':' or ';' in the cache's path. Move the cache.", alias)
    alias.parent.mkdir(parents=True, exist_ok=True)
    try:
        alias.symlink_to(folder, target_is_directory=True)
    except FileExistsError:
        pass
    except OSError as error:  # on Windows, links need a privilege
        raise MachineError(f"Step '{step.name}' cannot use a path with '{os.pathsep}'. Rename it.", folder) from error


def _program(step: Step, launch: Launch) -> str | None:
    """A tool that is not on PATH raises MachineError. A missing path, such as a build's output, gives None."""
    name = launch.argv[0]
    found = find_program(name, launch.cwd, launch.env)
    if not found and Path(name).name == name:
        raise MachineError(f"Step '{step.name}' needs '{name}', which is not on PATH. Install it, or use Docker.")
    return found


def _watch(tree: ProcessTree, timeout: float, output: MaskedLog) -> Outcome:
    began = time.monotonic()
    copied: Future[None] = Future()
    threading.Thread(target=_copy, args=(tree, output, copied), daemon=True).start()
    with time_limit(timeout, tree.kill) as expired:
        status, seconds = tree.root.wait(), time.monotonic() - began
    tree.kill_leftovers()
    with suppress(TimeoutError):
        copied.result(_DRAIN_SECONDS)
    if expired.is_set():
        return Outcome(KILLED, seconds, timed_out=True)
    return Outcome(128 - status if status < 0 else status, seconds)  # 128 + signal, as shells report it


def _copy(tree: ProcessTree, output: MaskedLog, copied: Future[None]) -> None:
    assert tree.root.stdout is not None
    try:
        with tree.root.stdout as pipe:
            while data := pipe.read(1 << 16):
                output.write(data)
        copied.set_result(None)
    except MachineError as error:
        copied.set_exception(error)
        tree.kill()
