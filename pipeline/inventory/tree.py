"""A configured build: its graph and its files."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import cached_property

from pipeline.executors.base import Executor
from pipeline.inventory.files import SOURCES as SOURCES
from pipeline.inventory.files import Files
from pipeline.inventory.ninja import Edge, NinjaGraph, closure, tidy
from pipeline.recipes import recipe_of
from pipeline.recipes.job import Job
from pipeline.recipes.sdk import on_windows
from pipeline.redaction import mask, without_credentials
from pipeline.sources.trees import walk
from pipeline.store.digests import digest

_FOR_COMPILERS = re.compile(r"HIP|NVCC_|CCC_|GCC_|ROCM_PATH|_?CL_?$|CPATH|INCLUDE$|\w+_INCLUDE_PATH")
_WORD = re.compile(r""""@?([^"]+)"|([^\s=@,"]+)""")
_ENTERS = re.compile(r'(?:^|&& |/C ")cd (?:/D )?("[^"]+"|\S+)')


class BuildTree(Files):
    def __init__(self, executor: Executor, job: Job, graph: NinjaGraph | None = None) -> None:
        super().__init__(executor, job)
        self.graph = graph or read_graph(executor, job)
        self._names: dict[str, str] = {}
        self.variables = dict(recipe_of(job.component).command(job, "build").env)
        self.environment = _environment(job, self.variables)

    def refresh(self) -> None:
        """Call after steps have written files."""
        self._digests = {}
        for name in ("files", "by_name", "_present"):
            self.__dict__.pop(name, None)

    def name(self, path: str) -> str:
        """The portable name of one of the graph's paths."""
        if path not in self._names:
            whole = path if path[1:2] == ":" else tidy(posixpath.join(self.graph.seen, path))
            inside = (mark + whole[len(at) :] for mark, at in self._seen.items() if f"{whole}/".startswith(f"{at}/"))
            self._names[path] = next(inside, None) or self._without_passed_values(whole)
        return self._names[path]

    def command(self, edge: Edge) -> str:
        text = " && ".join(part.command for part in self.compiles_of(edge))
        for seen, mark in self._spellings:
            text = text.replace(seen, mark)
        text = self._without_passed_values(text)
        return mask(without_credentials(text) if "://" in text else text)

    def named_by(self, edge: Edge) -> list[str]:
        """Files that the command reads and no compiler lists: a wrapper script, a plug-in, a file of options."""
        words = (word for word in map("".join, _WORD.findall(edge.command)) if word.startswith("/") or word[1:2] == ":")
        names = (self.name(self.graph.path(word)) for word in words)
        # A generator may also run a script that lies outside the project.
        return [name for name in names if name in self._present or (edge.is_custom and self.is_outside(name))]

    def folders_named_by(self, edge: Edge) -> set[str]:
        """The folders among a command's arguments, but not the one that it runs in."""
        start = next((self.graph.path(folder.strip('"')) for folder in _ENTERS.findall(edge.command)), ".")
        words = (word.removeprefix("-I") for word in map("".join, _WORD.findall(_ENTERS.sub(" ", edge.command))))
        paths = (self.graph.path(word if word[1:2] == ":" else posixpath.join(start, word)) for word in words)
        return {name for name in map(self.name, paths) if (file := self.file(name)) and os.path.isdir(file)}  # noqa: PTH112

    def compiles_of(self, edge: Edge) -> list[Edge]:
        """An object's own edge, and that of its precompiled header, which hides what it was made from."""
        if not edge.is_object:
            return [edge]
        return closure([edge], lambda one: (made for made in self.graph.makers(one.inputs) if "_COMPILER" in made.rule))

    @cached_property
    def files(self) -> list[str]:
        """All that a compiler could find outside the toolchain."""
        return list(self._walk())

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        """The files, by `base_name`."""
        found: dict[str, list[str]] = {}
        for name in self.files:
            found.setdefault(base_name(name), []).append(name)
        return found

    @cached_property
    def outputs(self) -> set[str]:
        return {self.name(output) for edge in self.graph.edges for output in edge.outputs}

    @cached_property
    def _present(self) -> set[str]:
        return set(self.files) - self.outputs

    def _walk(self) -> Iterator[str]:
        for mark, folder in self._folders.items():
            if mark not in ("${out}", "${scripts}") and folder.is_dir():
                yield from walk(folder, f"{mark}/")


def read_graph(executor: Executor, job: Job, inside: str = "") -> NinjaGraph:
    recipe = recipe_of(job.component)
    name, below = recipe.build_folder
    seen = posixpath.join(executor.locate(name, job.folders[name]), below, inside)
    return NinjaGraph(recipe.build_path(job) / inside, seen, windows=on_windows(job.cell))


def toolchain_of(executor: Executor, job: Job) -> str:
    """ROCm's pip packages bring compilers that the image does not have."""
    toolchain = job.cell.toolchain
    return digest(executor.identity, toolchain.path, toolchain.rocm and toolchain.rocm.model_dump())


def _environment(job: Job, variables: Mapping[str, str]) -> str:
    """A compiler may read any variable that the matrix sets or passes, but only a few of the recipe's."""
    stated = {*job.cell.toolchain.env, *job.component.env}
    read = sorted((name, value) for name, value in variables.items() if name in stated or _FOR_COMPILERS.match(name))
    return digest(read + [(name, ascii(os.environ.get(name))) for name in sorted(set(job.component.pass_env))])


def is_installed(name: str) -> bool:
    """Whether it belongs to a package in the build's Python environment."""
    return "/site-packages/" in name


def base_name(path: str) -> str:
    """In lower case, as some file systems take it."""
    return path.rpartition("/")[2].lower()
