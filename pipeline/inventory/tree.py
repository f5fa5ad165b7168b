"""A configured build, with its paths in a form that means the same on every machine."""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from pipeline.executors.base import Executor
from pipeline.inventory.ninja import Edge, Graph, closure, tidy
from pipeline.recipes import recipe_of
from pipeline.recipes.job import Job
from pipeline.redaction import without_credentials
from pipeline.sources.trees import walk
from pipeline.store.digests import digest

SOURCES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".hip", ".m", ".mm", ".s", ".S", ".asm")
_FOR_COMPILERS = re.compile(r"HIP|NVCC_|CCC_|GCC_|ROCM_PATH|_?CL_?$|CPATH|INCLUDE$|\w+_INCLUDE_PATH")
_WORD = re.compile(r""""@?([^"]+)"|([^\s=@,"]+)""")


class BuildTree:
    """A name is a path that starts with its folder's placeholder, as `${src}/a.h` does, or else the toolchain's."""

    def __init__(self, executor: Executor, job: Job) -> None:
        recipe = recipe_of(job.component)
        self._isolated = executor.isolated
        self._folders = {f"${{{name}}}": folder.path for name, folder in job.folders.items()}
        self._seen = {f"${{{name}}}": tidy(executor.locate(name, folder)) for name, folder in job.folders.items()}
        self._secrets = [value for name in job.component.pass_env if (value := os.environ.get(name))]
        self._digests: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self.environment = _environment(job)
        folder, inside = recipe.build_folder
        seen = posixpath.join(self._seen[f"${{{folder}}}"], inside)
        self.graph = Graph(recipe.build_path(job), seen, windows=job.cell.toolchain.builds_on == "windows")

    def name(self, path: str) -> str:
        """Of one of the graph's paths."""
        if path not in self._names:
            whole = path if path[1:2] == ":" else tidy(posixpath.join(self.graph.seen, path))
            inside = (mark + whole[len(seen) :] for mark, seen in self._seen.items() if whole.startswith(seen + "/"))
            self._names[path] = next(inside, whole)
        return self._names[path]

    def file(self, name: str) -> Path | None:
        """None for a file of the image, for which the image's id vouches."""
        mark, _, rest = name.partition("/")
        if mark in self._folders:
            return self._folders[mark] / rest
        return None if self._isolated else Path(name)

    def read(self, name: str) -> bytes | None:
        file = self.file(name)
        return file.read_bytes() if file and file.is_file() else None

    def digest(self, name: str) -> str:
        """Generated files, such as unity sources, hold the folders' paths. Empty for a file that is not there."""
        if name not in self._digests:
            content = self.read(name)
            for seen, mark in self._spellings if content else ():
                content = content and content.replace(seen.encode(), mark.encode())
            self._digests[name] = "" if content is None else hashlib.sha256(content).hexdigest()[:24]
        return self._digests[name]

    def command(self, edge: Edge) -> str:
        text = " && ".join(part.command for part in self.compiles_of(edge))
        for seen, mark in (*self._spellings, *((secret, "***") for secret in self._secrets)):
            text = text.replace(seen, mark)
        return without_credentials(text)

    def named_by(self, edge: Edge) -> list[str]:
        """Files that the command reads and no compiler lists: a wrapper script, a plug-in, a file of options."""
        words = (word for word in map("".join, _WORD.findall(edge.command)) if word.startswith("/") or word[1:2] == ":")
        return [name for word in words if (name := self.name(self.graph.path(word))) in self._present]

    def compiles_of(self, edge: Edge) -> list[Edge]:
        """An object's own edge, and that of its precompiled header, which hides what it was made from."""
        return closure([edge], lambda one: (made for made in self.graph.makers(one.inputs) if "_COMPILER" in made.rule))

    @cached_property
    def files(self) -> list[str]:
        """All that a compiler could find outside the toolchain."""
        return list(self._walk())

    @cached_property
    def _present(self) -> set[str]:
        return set(self.files) - {self.name(output) for edge in self.graph.edges for output in edge.outputs}

    def _walk(self) -> Iterator[str]:
        for mark, folder in self._folders.items():
            if mark not in ("${out}", "${scripts}") and folder.is_dir():
                yield from walk(folder, f"{mark}/")

    @cached_property
    def _spellings(self) -> list[tuple[str, str]]:
        """A container's paths are the same everywhere already."""
        pairs = {} if self._isolated else {seen: mark for mark, seen in self._seen.items()}
        pairs |= {seen.replace("/", "\\"): mark for seen, mark in pairs.items() if re.match(r"\w:", seen)}
        return sorted(pairs.items(), key=lambda pair: -len(pair[0]))


def toolchain_of(executor: Executor, job: Job) -> str:
    """ROCm's pip packages bring compilers that the image does not have."""
    toolchain = job.cell.toolchain
    return digest(executor.identity, toolchain.path, toolchain.rocm and toolchain.rocm.model_dump())


def _environment(job: Job) -> str:
    """A compiler may read any variable that the matrix sets, but only a few of those that configure a project."""
    env, stated = recipe_of(job.component).command(job, "build").env, {*job.cell.toolchain.env, *job.component.env}
    return digest(sorted((name, value) for name, value in env.items() if name in stated or _FOR_COMPILERS.match(name)))


def base_name(path: str) -> str:
    """In lower case, as some file systems take it."""
    return path.rpartition("/")[2].lower()
