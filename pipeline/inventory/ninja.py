"""Reads Ninja's files. Its own tools would need a step each, and none gives an edge's inputs with its command."""

import posixpath
import re
import shlex
import struct
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pipeline.inventory import findhip

_CONTINUED = re.compile(r"\$(?:(\$)|\n *)")
_STATEMENT = re.compile(r"^([\w.-]+) *(.*)((?:\n +\S.*)*)", re.MULTILINE)
_BINDING = re.compile(r"^ +([\w.-]+) *= *(.*)", re.MULTILINE)
_TOKEN = re.compile(r"(?:[^\s$:|]+|\$.)+|\|[|@]?|:")
_REFERENCE = re.compile(r"\$(?:([$ :])|\{([\w.-]+)\}|([\w-]+))")
_DEPS_HEADER = b"# ninjadeps\n\x04\0\0\0"
_IS_DEPS = 0x80000000
_Node = TypeVar("_Node")


class Unlisted(Exception):
    """The build is of a kind that an inventory cannot describe."""


@dataclass(eq=False)
class Edge:
    rule: str
    outputs: list[str]
    inputs: list[str]  # explicit, then implicit
    after: list[str]  # order-only
    value: Callable[[str], str] = field(repr=False)

    @property
    def output(self) -> str:
        return self.outputs[0]

    @cached_property
    def command(self) -> str:
        """The command line and its response file. For FindHIP's script, the compiler's line follows."""
        return f"{self.value('command')} {self.value('rspfile_content')}".rstrip()

    @property
    def is_link(self) -> bool:
        """Making a static archive counts too."""
        return "_LINKER" in self.rule or self.rule == "link"

    @property
    def is_archive(self) -> bool:
        return "_STATIC_LIBRARY_LINKER" in self.rule

    @property
    def runs_more(self) -> bool:
        """A link with PRE_LINK or POST_BUILD commands, which may write any file."""
        return self.is_link and any(self.value(name) not in ("", ":", "cd .") for name in ("PRE_LINK", "POST_BUILD"))

    @cached_property
    def is_object(self) -> bool:
        return self.rule != "phony" and not self.is_link and self.output.endswith((".o", ".obj"))

    @property
    def is_custom(self) -> bool:
        return self.rule == "CUSTOM_COMMAND" and not self.is_object

    @property
    def is_findhip(self) -> bool:
        return self.rule == "CUSTOM_COMMAND" and f"{self.output}.cmake" in self.inputs

    @property
    def generates(self) -> bool:
        """It runs a command of the project's own, which may read and write more than it declares."""
        return self.is_custom or self.runs_more


class NinjaGraph:
    """The edges of the default targets. A path has forward slashes, and is relative if it is in the build folder."""

    def __init__(self, folder: Path, seen: str, *, windows: bool = False) -> None:
        self.folder = folder
        self.seen = tidy(seen)
        self.windows = windows
        self._quote: Callable[[str], str] = _quote_for_windows if windows else shlex.quote
        self._producers: dict[str, Edge] = {}
        self._defaults: list[str] = []
        self._behind: dict[tuple[Edge, bool], list[Edge]] = {}
        if not (folder / "build.ninja").is_file():
            raise Unlisted("it is not built with Ninja")
        with suppress(FileNotFoundError), (folder / ".ninja_deps").open("rb") as log:
            if log.read(len(_DEPS_HEADER)) != _DEPS_HEADER:
                raise Unlisted("this version of Ninja keeps its dependencies in an unknown form")
        try:
            self._read("build.ninja", {}, {"phony": {}})
        except (LookupError, ValueError, FileNotFoundError) as error:
            raise Unlisted(f"its build.ninja cannot be read: {error!r}") from error
        roots = self.makers(self._defaults or self._producers, ordering=True)
        self.edges = closure(roots, self.before)
        self.objects = {edge.output: edge for edge in self.edges if edge.is_object}
        self.links = [edge for edge in self.edges if edge.is_link]
        self._of_findhip = [edge for edge in self.objects.values() if self._add_findhip_command(edge)]
        if any(edge.value("dyndep") for edge in self.objects.values()):
            raise Unlisted("it scans for C++ or Fortran modules; set CMAKE_CXX_SCAN_FOR_MODULES=OFF if it has none")

    def path(self, written: str) -> str:
        return tidy(written).removeprefix(self.seen + "/")

    def producer(self, path: str) -> Edge | None:
        return self._producers.get(path)

    def makers(self, paths: Iterable[str], *, ordering: bool = False) -> list[Edge]:
        """The edges that make these paths, looking through phony ones, and with `ordering` at what those wait for."""
        found: dict[Edge, None] = {}
        for edge in filter(None, map(self._producers.get, paths)):
            if edge.rule != "phony":
                found[edge] = None
                continue
            if (edge, ordering) not in self._behind:
                self._behind[edge, ordering] = []  # a phony edge may name itself
                behind = edge.inputs + edge.after if ordering else edge.inputs
                self._behind[edge, ordering] = self.makers(behind, ordering=ordering)
            found |= dict.fromkeys(self._behind[edge, ordering])
        return list(found)

    def before(self, edge: Edge) -> list[Edge]:
        """The edges that Ninja finishes before it starts this one."""
        return self.makers(edge.inputs + edge.after, ordering=True)

    def finished(self, inside: str = "") -> dict[str, float]:
        """The seconds of each output that Ninja has made."""
        log = self.folder / inside / ".ninja_log"
        rows = (line.split("\t") for line in (_text(log).splitlines() if log.is_file() else ()))
        return {self.path(row[3]): (int(row[1]) - int(row[0])) / 1000 for row in rows if len(row) == 5}

    def headers(self) -> dict[str, list[str]]:
        """What the compiler said that each output was made from."""
        log = self.folder / ".ninja_deps"
        data = log.read_bytes() if log.is_file() else _DEPS_HEADER
        paths: list[str] = []
        found = dict(self._findhip_headers())
        at = len(_DEPS_HEADER)
        while at < len(data):
            (word,) = struct.unpack_from("<I", data, at)
            record = data[at + 4 : (at := at + 4 + (word & ~_IS_DEPS))]
            if word & _IS_DEPS:
                output, _, _, *inputs = struct.unpack(f"<{len(record) // 4}I", record)
                found[paths[output]] = [paths[number] for number in inputs]
            else:
                paths.append(self.path(record[:-4].rstrip(b"\0").decode(errors="replace")))
        return found

    def _add_findhip_command(self, edge: Edge) -> bool:
        script = self.folder / f"{edge.output}.cmake"
        command = edge.is_findhip and script.is_file() and findhip.compiler_command(_text(script), edge.command)
        if not command:
            return False
        edge.command += f" && {command}"
        edge.inputs = [path for path in edge.inputs if path != f"{edge.output}.depend"]  # the compile writes it
        return True

    def _findhip_headers(self) -> Iterator[tuple[str, list[str]]]:
        for edge in self._of_findhip:
            file = self.folder / f"{edge.output}.depend"
            paths = list(map(self.path, findhip.listed_headers(_text(file)))) if file.is_file() else []
            if edge.inputs[0] in paths:  # FindHIP drops paths that hold a space or a drive letter
                yield edge.output, paths

    def _read(self, name: str, scope: MutableMapping[str, str], rules: dict[str, dict[str, str]]) -> None:
        for keyword, rest, block in _STATEMENT.findall(_CONTINUED.sub(r"\1\1", _text(self.folder / name))):
            if rest.startswith("="):
                scope[keyword] = _expand(rest[1:].lstrip(), scope)
            elif keyword == "rule":
                rules[rest.strip()] = dict(_BINDING.findall(block))
            elif keyword == "build":
                own = {key: _expand(text, scope) for key, text in _BINDING.findall(block)}
                self._add(rest, own, scope, rules)
            elif keyword == "default":
                self._defaults += [self.path(_expand(word, scope)) for word in _TOKEN.findall(rest)]
            elif keyword in ("include", "subninja"):
                inner = scope if keyword == "include" else ChainMap({}, scope)
                self._read(self.path(_expand(rest, scope)), inner, rules)

    def _add(self, line: str, own: dict[str, str], scope: Mapping[str, str], rules: dict[str, dict[str, str]]) -> None:
        tokens = _TOKEN.findall(line)
        colon = tokens.index(":")
        made, taken = (dict(_parts(side, scope)) for side in (tokens[:colon], tokens[colon + 2 :]))
        rule = rules[tokens[colon + 1]]
        lists = {"in": (" ", taken[""]), "in_newline": ("\n", taken[""]), "out": (" ", made[""])}

        def value(name: str) -> str:
            if name in lists:
                return lists[name][0].join(map(self._quote, lists[name][1]))
            if name in rule and name not in own:
                return _REFERENCE.sub(lambda match: match[1] or value(match[2] or match[3]), rule[name])
            return own.get(name, scope.get(name, ""))

        outputs, inputs, after = (
            list(dict.fromkeys(map(self.path, paths)))
            for paths in (made[""] + made.get("|", []), taken[""] + taken.get("|", []), taken.get("||", []))
        )
        self._producers |= dict.fromkeys(outputs, Edge(tokens[colon + 1], outputs, inputs, after, value))


def closure(start: Iterable[_Node], neighbours: Callable[[_Node], Iterable[_Node]]) -> list[_Node]:
    """`start` in its order, then all that it reaches, breadth first."""
    found = list(dict.fromkeys(start))
    seen = set(found)
    for node in found:
        new = [other for other in dict.fromkeys(neighbours(node)) if other not in seen]
        seen.update(new)
        found += new
    return found


def escaped(paths: Iterable[str]) -> str:
    """The paths as a `build` line of a Ninja file has them."""
    return " ".join(path.replace("$", "$$").replace(" ", "$ ").replace(":", "$:") for path in dict.fromkeys(paths))


def tidy(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def _text(path: Path) -> str:
    return path.read_bytes().decode(errors="replace").replace("\r\n", "\n")


def _expand(text: str, scope: Mapping[str, str]) -> str:
    return _REFERENCE.sub(lambda match: match[1] or scope.get(match[2] or match[3], ""), text) if "$" in text else text


def _parts(tokens: list[str], scope: Mapping[str, str]) -> Iterator[tuple[str, list[str]]]:
    """The paths before any bar, then those after each kind of bar."""
    bar, paths = "", list[str]()
    for token in tokens:
        if token.startswith("|"):
            yield bar, paths
            bar, paths = token, []
        else:
            paths.append(_expand(token, scope))
    yield bar, paths


def _quote_for_windows(path: str) -> str:
    return f'"{path}"' if " " in path else path
