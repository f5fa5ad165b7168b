"""What a CMake project's files say about HIP, installation and tests. Nothing is run."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.diagnose.why.cmake import CMakeCommand, commands_in

_GPU_SWITCH = re.compile(r"(?!(\w+_)?(NO|DISABLE|WITHOUT|SKIP)_)(\w+_)?(HIP|ROCM)")
_PLAIN_WORD = re.compile(r"[\w=+-]+")  # a test's argument that names no file and no variable
_TEST_KEYWORDS = {"WORKING_DIRECTORY", "CONFIGURATIONS", "COMMAND_EXPAND_LISTS", "EXTRA_ARGS", "PROPERTIES"}
_DISCOVERERS = ("gtest_discover_tests", "gtest_add_tests", "catch_discover_tests", "doctest_discover_tests")
_TOP_LEVEL = re.compile(
    r"PROJECT_IS_TOP_LEVEL|CMAKE_(PROJECT_NAME|SOURCE_DIR) STREQUAL (PROJECT_NAME|(CMAKE_CURRENT|PROJECT)_SOURCE_DIR)"
)


@dataclass
class CMakeProject:
    uses_hip: bool
    installs: bool
    sets_output_folders: bool
    gpu_switches: list[str]  # options that turn HIP on
    tests: dict[str, list[str]] = field(default_factory=dict)  # each one's command, relative to the artifacts
    other_tests: list[str] = field(default_factory=list)  # those that cannot run from the artifacts


def read_project(root: Path) -> CMakeProject:
    commands = list(_walk(root, "", "CMakeLists.txt", [], set()))
    title = next((command.arguments[0] for command in commands if command.name == "project" and command.arguments), "")
    true = set(_switched_on(commands))
    for command in commands:
        command.arguments[:] = [re.sub(r"\$\{(CMAKE_)?PROJECT_NAME\}", lambda _: title, w) for w in command.arguments]
        command.conditions[:] = [condition for condition in command.conditions if not _holds(condition, true)]
    project = CMakeProject(
        uses_hip=any(map(_names_hip, commands)),
        installs=any(command.name == "install" for command in commands),
        sets_output_folders=any(re.search(r"_OUTPUT_(DIRECTORY|PATH)$", w) for c in commands for w in c.arguments),
        gpu_switches=[c.arguments[0] for c in commands if c.name == "option" and _is_gpu_switch(c.arguments)],
    )
    programs = _programs(commands, installs=project.installs)
    altered = {w for c in commands if c.name in ("set_tests_properties", "set_property") for w in c.arguments}
    for command in (c for c in commands if c.name in ("add_test", *_DISCOVERERS)):
        words = [word for word in command.arguments if word not in ("NAME", "COMMAND", "TARGET")] or [""]
        name, *argv = words if command.name == "add_test" else words[:1] * 2
        program = programs.get(re.sub(r"^\$<TARGET_FILE:(.*)>$", r"\1", argv[0])) if argv else None
        is_plain = all(map(_PLAIN_WORD.fullmatch, argv[1:])) and re.fullmatch(r"[\w.+-]+", name)
        if program and is_plain and not (command.conditions or name in altered or _TEST_KEYWORDS & set(words)):
            project.tests[name if name not in project.tests else f"{name}.{len(project.tests)}"] = [program, *argv[1:]]
        else:
            project.other_tests.append(name)
    return project


def _walk(root: Path, folder: str, name: str, conditions: list[str], seen: set[Path]) -> Iterator[CMakeCommand]:
    file = root / folder / name
    if not file.is_file() or file.resolve() in seen:
        return
    seen.add(file.resolve())
    for found in commands_in(file.name, file.read_text("utf-8-sig", "replace")):
        command = found._replace(conditions=conditions + found.conditions)
        yield command
        if command.name in ("add_subdirectory", "include") and command.arguments:
            path = re.sub(r"^\$\{CMAKE_CURRENT_(SOURCE|LIST)_DIR\}", ".", command.arguments[0])
            path = re.sub(r"^\$\{(CMAKE|PROJECT)_SOURCE_DIR\}", lambda _: root.resolve().as_posix(), path)
            place = (folder, path) if command.name == "include" else (posixpath.join(folder, path), "CMakeLists.txt")
            yield from _walk(root, *place, command.conditions, seen)


def _switched_on(commands: list[CMakeCommand]) -> Iterator[str]:
    """The options that are on by default. The CTest module declares one, unless the project has done so first."""
    defaults: dict[str, bool] = {}
    for command in (command for command in commands if command.arguments):
        name, *rest = command.arguments
        if command.name == "include" and name == "CTest":
            defaults.setdefault("BUILD_TESTING", True)
        elif command.name == "option":
            value = rest[1].upper() if rest[1:] and not command.conditions else "OFF"
            defaults.setdefault(name, value in ("ON", "TRUE", "YES", "1", "${PROJECT_IS_TOP_LEVEL}"))
        elif command.name == "set":
            defaults[name] = False
    return (name for name, on in defaults.items() if on)


def _holds(condition: str, true: set[str]) -> bool:
    return all(part in true or _TOP_LEVEL.fullmatch(part) for part in re.sub(r'[${}"]', "", condition).split(" AND "))


def _names_hip(command: CMakeCommand) -> bool:
    if command.name in ("project", "enable_language", "find_package"):
        return "HIP" in (word.upper() for word in command.arguments[command.name == "project" :])
    return command.name.startswith("hip_add_") or any(word.endswith(".hip") for word in command.arguments)


def _is_gpu_switch(arguments: list[str]) -> bool:
    return bool(arguments and _GPU_SWITCH.fullmatch(arguments[0]))


def _programs(commands: list[CMakeCommand], *, installs: bool) -> dict[str, str]:
    """Where each executable target is among the artifacts. With no `install()`, the matrix builds all into `bin`."""
    renamed = {word for command in commands if "OUTPUT_NAME" in command.arguments for word in command.arguments}
    built = [c.arguments for c in commands if c.name == "add_executable" and c.arguments and not c.conditions]
    names = {words[0] for words in built if not {"EXCLUDE_FROM_ALL", "IMPORTED", "ALIAS"} & set(words)} - renamed
    if not installs:
        return {name: f"bin/{name}" for name in names if _PLAIN_WORD.fullmatch(name)}
    found: dict[str, str] = {}
    for command in (c for c in commands if c.name == "install" and "TARGETS" in c.arguments and not c.conditions):
        text = " ".join(command.arguments).replace("${CMAKE_INSTALL_BINDIR}", "bin")
        general, *kinds = re.split(r" (?=(?:RUNTIME|LIBRARY|ARCHIVE|INCLUDES|\w+_HEADER|FILE_SET|BUNDLE) )", text)
        stated = re.search(r" DESTINATION (\S+)", " ".join([*(k for k in kinds if k.startswith("RUNTIME")), general]))
        paths = {name: f"{stated[1] if stated else 'bin'}/{name}" for name in names & set(command.arguments)}
        found |= {name: path for name, path in paths.items() if re.fullmatch(r"\w[\w./+-]*", path)}
    return found
