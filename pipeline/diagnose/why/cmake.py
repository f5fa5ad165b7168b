"""Finds the CMake commands that decide whether a file is compiled, and the if() around each."""

import fnmatch
import functools
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from pipeline.record.evidence import Listing
from pipeline.record.findings import Location

CMAKE_FILES = ("CMakeLists.txt", ".cmake")
_TOKEN = re.compile(r'#\[(=*)\[.*?\]\1\]|#[^\n]*|\[(=*)\[.*?\]\2\]|"(?:\\.|[^"\\])*"|[()]|(?:\\.|[^\s()"#\\])+', re.S)
_VARIABLE_FOLDER = re.compile(r"^.*\}/")
_IGNORED = {"if", "elseif", "message", "install", "set_source_files_properties", "set_property", "source_group"}
_MAX_LISTINGS = 12


class CMakeCommand(NamedTuple):
    file: str
    line: int
    name: str
    arguments: list[str]
    conditions: list[str]


class CMakeFiles:
    def __init__(self, files: Iterable[str], read: Callable[[str], str]) -> None:
        self._files = [file for file in files if file.endswith(CMAKE_FILES)]
        self._read = functools.cache(read)
        self._commands = functools.cache(lambda file: list(commands_in(file, self._read(file))))

    def listings(self, names: list[str]) -> list[Listing]:
        """`names` are one source file's paths, before and after hipify. Only listings under an if() are kept."""
        words = [posixpath.basename(name) for name in names]
        nearby = [f for f in self._files if any(name.startswith(posixpath.dirname(f)) for name in names)]
        direct = [
            command
            for file in dict.fromkeys([*self._holding(words), *nearby])
            for command in self._commands(file)
            if command.name not in _IGNORED and any(_names_file(command, name) for name in names)
        ]
        uses = [use for command in direct for use in self._uses_of_variable(command)]
        entries = [entry for file in dict.fromkeys(command.file for command in direct) for entry in self._entries(file)]
        found = {(c.file, c.line): c for c in (*direct, *uses, *entries) if c.conditions}
        return [
            Listing(location=Location(c.file, c.line), command=c.name, conditions=c.conditions) for c in found.values()
        ][:_MAX_LISTINGS]

    def dependent_options(self, listings: Iterable[Listing]) -> dict[str, str]:
        used = {word for listing in listings for word in re.findall(r"\w+", " ".join(listing.conditions))}
        return {
            command.arguments[0]: command.arguments[3].replace(";", " AND ")
            for file in (self._holding(["dependent_option", "DEPENDENT_OPTION"]) if used else ())
            for command in self._commands(file)
            if command.name == "cmake_dependent_option" and len(command.arguments) > 3 and command.arguments[0] in used
        }

    def _holding(self, words: list[str]) -> list[str]:
        return [file for file in self._files if any(word in self._read(file) for word in words)]

    def _uses_of_variable(self, setter: CMakeCommand) -> Iterator[CMakeCommand]:
        position = {"set": 0, "list": 1, "file": 1}.get(setter.name)
        if position is not None and position < len(setter.arguments):
            use = f"${{{setter.arguments[position]}}}"
            yield from (c for c in self._commands(setter.file) if use in c.arguments and c.name not in _IGNORED)

    def _entries(self, file: str, seen: tuple[str, ...] = ()) -> Iterator[CMakeCommand]:
        """The add_subdirectory and include commands on the way to `file`."""
        path = file.removesuffix("CMakeLists.txt").rstrip("/")
        if not path or file in seen:
            return
        for parent in self._holding([posixpath.basename(path).removesuffix(".cmake")]):
            for command in self._commands(parent):
                if command.name in ("add_subdirectory", "include") and command.arguments and _enters(command, path):
                    yield command
                    yield from self._entries(parent, (*seen, file))


def _enters(command: CMakeCommand, path: str) -> bool:
    argument = command.arguments[0]
    return _is_path(command, argument, path) or (command.name == "include" and path.endswith(f"/{argument}.cmake"))


def _names_file(command: CMakeCommand, path: str) -> bool:
    if command.name == "list" and command.arguments[:1] == ["FILTER"]:  # its pattern's longest word must do
        return max(re.findall(r"\w{3,}", command.arguments[-1]), key=len, default="\0") in path
    return any(_is_path(command, argument, path) for argument in command.arguments)


def _is_path(command: CMakeCommand, argument: str, path: str) -> bool:
    pattern = _VARIABLE_FOLDER.sub("", argument)
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(command.file), pattern))
    if "*" in pattern:
        same_depth = "GLOB_RECURSE" in command.arguments or beside.count("/") == path.count("/")
        return command.name == "file" and same_depth and fnmatch.fnmatchcase(path, beside)
    # A variable may be any folder, and a .cmake file's paths are relative to whoever includes it.
    anywhere = pattern != argument or command.file.endswith(".cmake")
    return path == beside or (anywhere and f"/{path}".endswith(f"/{pattern}"))


def commands_in(file: str, text: str) -> Iterator[CMakeCommand]:
    branches: list[list[str]] = []
    not_returned: list[str] = []
    in_function = 0
    for line, name, words in _calls(text):
        if name == "if":
            branches.append([_condition(words)])
        elif name in ("elseif", "else") and branches:
            branches[-1][-1] = _negated(branches[-1][-1])
            branches[-1] += [_condition(words)] if name == "elseif" else []
        elif name == "endif" and branches:
            branches.pop()
        in_function += (name == "function") - (name == "endfunction")
        conditions = [condition for branch in branches for condition in branch]
        if name == "return" and conditions and not in_function:
            not_returned.append(_negated(" AND ".join(conditions)))
        yield CMakeCommand(file, line, name, [word.strip('"') for word in words], not_returned + conditions)


def _calls(text: str) -> Iterator[tuple[int, str, list[str]]]:
    name, depth, line, counted = "", 0, 1, 0
    words: list[str] = []
    for token in _TOKEN.finditer(text):
        word = token[0]
        if word.startswith("#"):
            continue
        if depth == 0 and word != "(":
            line, counted = line + text.count("\n", counted, token.start()), token.start()
            name, words = word.lower(), []
            continue
        depth += (word == "(") - (word == ")")
        words.append(word)
        if depth == 0:
            yield line, name, words[1:-1]


def _condition(words: list[str]) -> str:
    return " ".join(words).replace("( ", "(").replace(" )", ")")


def _negated(condition: str) -> str:
    if re.fullmatch(r"NOT \w+", condition):
        return condition.removeprefix("NOT ")
    return f"NOT ({condition})" if " " in condition else f"NOT {condition}"
