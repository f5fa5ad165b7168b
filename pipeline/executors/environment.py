"""What a step is given, worked out the same way for every executor."""

import ntpath
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from pipeline.errors import MachineError
from pipeline.executors.base import Executor, Folder, Step, expand, placeholders
from pipeline.executors.gpus import visibility
from pipeline.executors.network import network_settings
from pipeline.redaction import credentials, remember_secrets

# The folders in which Git for Windows, MSYS2 and Cygwin keep their Unix tools.
_UNIX_TOOLS = re.compile(
    r"(?i)[\\/]((usr|usr[\\/]local|mingw\d+|ucrt64|clang64|cygwin\d*)[\\/]bin|\w*git[\\/](bin|cmd))[\\/]?$"
)


@dataclass(frozen=True)
class Launch:
    """A step with its placeholders filled in and its whole environment."""

    argv: list[str]
    cwd: str
    env: dict[str, str]
    folders: dict[str, Folder]


def prepare(executor: Executor, step: Step, base: Mapping[str, str], *, windows: bool) -> Launch:
    """`base` is the toolchain's own environment. Creates the step's writable folders, and registers its secrets."""
    try:
        for folder in step.folders.values():
            if folder.writable and not folder.path.exists():
                folder.path.mkdir(parents=True, exist_ok=True)
            folder.path.stat()
        network, host_folders = network_settings(executor.locate) if step.network else ({}, {})
    except OSError as error:
        raise MachineError(f"Step '{step.name}' cannot use a folder: {error.strerror}.", error.filename) from error
    values = placeholders(executor, step)
    passed = {name: os.environ[name] for name in step.pass_env if name in os.environ}
    remember_secrets([*passed.values(), *credentials([*network.values(), *passed.values()])])
    declared = {name: expand(value, values) for name, value in step.env.items()}
    layers = (base, network, visibility(), passed, declared)
    env = {name.upper() if windows else name: value for layer in layers for name, value in layer.items()}
    if step.path:
        entries = [*(expand(entry, values) for entry in step.path), env.get("PATH")]
        env["PATH"] = (";" if windows else ":").join(filter(None, entries))
    if windows and "PATH" in env:
        env["PATH"] = windows_tools_first(env["PATH"], env.get("SYSTEMROOT", r"C:\Windows"))
    return Launch(
        argv=[expand(word, values) for word in step.argv],
        cwd=expand(step.cwd, values),
        env=env,
        folders={**step.folders, **host_folders},
    )


def windows_tools_first(path: str, system_root: str) -> str:
    """Moves Git's folders to the end. Its `tar` reads C: as a host name, and its `link` hides the linker."""
    entries = [entry for entry in path.split(";") if entry]
    unix = [entry for entry in entries if _UNIX_TOOLS.search(entry.strip('"'))]
    if not unix:
        return path
    others, system = [entry for entry in entries if entry not in unix], ntpath.join(system_root, "System32")
    has_system = any(ntpath.normpath(entry).lower() == system.lower() for entry in others)
    return ";".join([*others, *([] if has_system else [system]), *unix])
