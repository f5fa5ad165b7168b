"""What a CMake project's files say about HIP, installation and tests. Nothing is run."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.diagnose.why.cmake import CMakeCommand, commands_in

_GPU_SWITCH = re.compile(r"(\w+_)?(HIP|ROCM)")
_PLAIN_WORD = re.compile(r"[\w=+-]+")  # a test's argument that names no file and no variable
_ALWAYS_TRUE = {"BUILD_TESTING", "PROJECT_IS_TOP_LEVEL"}


@dataclass
class CMakeProject:
    uses_hip: bool
    installs: bool
    gpu_switches: list[str]  # options that turn HIP on
    tests: dict[str, list[str]] = field(default_factory=dict)  # each one's command, relative to the artifacts
    other_tests: list[str] = field(default_factory=list)  # those that cannot run from the artifacts


def read_project(root: Path) -> CMakeProject:
    commands = list(_walk(root, "", [], set()))
    title = next((command.arguments[0] for command in commands if command.name == "project" and command.arguments), "")
    for command in commands:
        command.arguments[:] = [re.sub(r"\$\{(CMAKE_)?PROJECT_NAME\}", lambda _: title, w) for w in command.arguments]
    project = CMakeProject(
        uses_hip=any(map(_names_hip, commands)),
        installs=any(command.name == "install" for command in commands),
        gpu_switches=[c.arguments[0] for c in commands if c.name == "option" and _is_gpu_switch(c.arguments)],
    )
    programs = _programs(commands, installs=project.installs)
    altered = {w for c in commands if c.name in ("set_tests_properties", "set_property") for w in c.arguments}
    for command in (c for c in commands if c.name in ("add_test", "gtest_discover_tests") and c.arguments):
        words = command.arguments if command.name == "add_test" else command.arguments[:1] * 2
        name, *argv = [word for word in words if word not in ("NAME", "COMMAND")] or [""]
        program = programs.get(re.sub(r"^\$<TARGET_FILE:(.*)>$", r"\1", argv[0])) if argv else None
        is_plain = all(map(_PLAIN_WORD.fullmatch, argv[1:])) and re.fullmatch(r"[\w.+-]+", name)
        if program and is_plain and _is_unconditional(command) and name not in altered:
            project.tests[name] = [program, *argv[1:]]
        else:
            project.other_tests.append(name)
    return project


def _walk(root: Path, folder: str, conditions: list[str], seen: set[Path]) -> Iterator[CMakeCommand]:
    file = root / folder / "CMakeLists.txt"
    if not file.is_file() or file.resolve() in seen:
        return
    seen.add(file.resolve())
    for found in commands_in(file.name, file.read_text("utf-8-sig", "replace")):
        command = found._replace(conditions=conditions + found.conditions)
        yield command
        if command.name == "add_subdirectory" and command.arguments:
            yield from _walk(root, posixpath.join(folder, command.arguments[0]), command.conditions, seen)


def _names_hip(command: CMakeCommand) -> bool:
    if command.name in ("project", "enable_language", "find_package"):
        return "HIP" in (word.upper() for word in command.arguments[command.name == "project" :])
    return command.name.startswith("hip_add_") or any(word.endswith(".hip") for word in command.arguments)


def _is_gpu_switch(arguments: list[str]) -> bool:
    return bool(arguments and _GPU_SWITCH.fullmatch(arguments[0]))


def _is_unconditional(command: CMakeCommand) -> bool:
    return set(command.conditions) <= _ALWAYS_TRUE


def _programs(commands: list[CMakeCommand], *, installs: bool) -> dict[str, str]:
    """Where each executable target is among the artifacts. With no `install()`, the matrix builds all into `bin`."""
    renamed = {word for command in commands if "OUTPUT_NAME" in command.arguments for word in command.arguments}
    built = [c.arguments for c in commands if c.name == "add_executable" and c.arguments and _is_unconditional(c)]
    names = {words[0] for words in built if not {"EXCLUDE_FROM_ALL", "IMPORTED", "ALIAS"} & set(words)} - renamed
    if not installs:
        return {name: f"bin/{name}" for name in names if _PLAIN_WORD.fullmatch(name)}
    found: dict[str, str] = {}
    for command in (c for c in commands if c.name == "install" and "TARGETS" in c.arguments and _is_unconditional(c)):
        text = " ".join(command.arguments).replace("${CMAKE_INSTALL_BINDIR}", "bin")
        stated = re.search(r"RUNTIME DESTINATION (\S+)", text) or re.search(r"(?<![A-Z] )DESTINATION (\S+)", text)
        paths = {name: f"{stated[1] if stated else 'bin'}/{name}" for name in names & set(command.arguments)}
        found |= {name: path for name, path in paths.items() if re.fullmatch(r"\w[\w./+-]*", path)}
    return found
