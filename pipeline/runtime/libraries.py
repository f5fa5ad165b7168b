"""The real shared libraries around a build: in its folders, its Python environment and its toolchain."""

import fnmatch
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import cast

import msgspec

from pipeline.binaries import manylinux
from pipeline.binaries.loader import Binary, Source
from pipeline.binaries.model import Symbols
from pipeline.binaries.symbols import read_symbols
from pipeline.errors import BadInput, MachineError
from pipeline.executors.base import Executor, Folder, Step, expand, placeholders
from pipeline.recipes import recipe_of, sdk
from pipeline.recipes.job import SCRIPTS, Job
from pipeline.store.digests import code_digest, digest
from pipeline.store.entries import Store, remove_folder

_ENTRY = "library.msgpack"
_VENVS = ("check", "venv")  # in the build folder; the first holds what a user would install
_LINK_DIRECTORY = re.compile(r"(?:-L|(?<=\s)(?=/\S+/lib[^/\s]+\.so))(/[^\s\"']+?)(?:/lib[^/\s]+\.so\S*)?(?=\s)")
_Library = tuple[Source, str, Symbols]  # how it was found, and its path as a step sees it


class BuildLibraries:
    """The audit's `LibraryFinder` for one job. It does nothing until it is asked for a library."""

    def __init__(self, store: Store, executor: Executor, job: Job) -> None:
        self._store, self._executor, self._job = store, executor, job
        self._found: dict[tuple[str, tuple[str, ...]], Binary | None] = {}
        self._by_place: dict[str, Binary] = {}

    def find(self, names: Collection[str], directories: Sequence[str]) -> dict[str, Binary]:
        search = (*directories, *self._library_path)
        if new := sorted({name for name in names if (name, search) not in self._found}):
            found = self._search(new, search)
            for name in new:
                self._found[name, search] = self._binary(*found[name]) if name in found else None
        return {name: binary for name in names if (binary := self._found[name, search])}

    def _binary(self, source: Source, place: str, symbols: Symbols) -> Binary:
        return self._by_place.setdefault(place, Binary(place, symbols, place, source=source))

    def _search(self, names: list[str], directories: Sequence[str]) -> dict[str, _Library]:
        found: dict[str, _Library] = {}
        for name in names:
            paths = [name] if "/" in name else [f"{directory}/{name}" for directory in directories]
            if library := self._first(paths) or self._first(self._named(name, installed=True)):
                found[name] = library

        def missing() -> list[str]:
            return [name for name in names if name not in found and re.fullmatch(r"\w[\w.+-]*", name)]

        found |= self._in_toolchain(missing(), directories, "")
        # The linker found the rest in places that the loader would not search.
        for name in missing():
            if library := self._first(self._named(name, installed=False)):
                found[name] = library
        if rest := [name for name in missing() if not manylinux.is_system_library(name)]:
            toolchain = self._job.cell.toolchain
            found |= self._in_toolchain(
                rest, self._link_directories, toolchain.python if toolchain.system_packages else ""
            )
        return found

    @cached_property
    def _library_path(self) -> list[str]:
        step = self._job.step("audit")
        text = expand(step.env.get("LD_LIBRARY_PATH", ""), placeholders(self._executor, step))
        return list(filter(posixpath.isabs, text.split(":")))

    @cached_property
    def _link_directories(self) -> list[str]:
        graph = recipe_of(self._job.component).build_path(self._job) / "build.ninja"
        linked = _LINK_DIRECTORY.findall(graph.read_text("utf-8", "replace")) if graph.is_file() else []
        rocm = [f"{sdk.rocm_root(self._job.cell)}/lib"] if self._job.cell.backend == "rocm" else []
        return list(dict.fromkeys(filter(posixpath.isabs, [*linked, *rocm])))

    @cached_property
    def _mounts(self) -> dict[str, Path]:
        """The job's folders, by the path at which a step sees them."""
        return {self._executor.locate(name, folder): folder.path for name, folder in self._job.folders.items()}

    def _on_host(self, path: str) -> Path | None:
        path = posixpath.normpath(path)
        mount = next((seen for seen in self._mounts if f"{path}/".startswith(f"{seen}/")), None)
        return self._mounts[mount] / posixpath.relpath(path, mount) if mount else None

    def _named(self, name: str, *, installed: bool) -> list[str]:
        """The paths of that name in the Python environments, or else in the rest of the build."""
        if manylinux.is_system_library(name):
            return []
        paths = self._installed if installed else self._built
        return [path for path in paths if fnmatch.fnmatchcase(posixpath.basename(path).lower(), name.lower())]

    @cached_property
    def _installed(self) -> list[str]:
        return [path for venv in _VENVS for path in self._libraries_in("build", venv)]

    @cached_property
    def _built(self) -> list[str]:
        return self._libraries_in(*recipe_of(self._job.component).build_folder)

    def _libraries_in(self, name: str, inside: str) -> list[str]:
        folder = self._job.folders[name]
        seen = self._executor.locate(name, folder)
        walked = ((Path(parent).relative_to(folder.path), files) for parent, _, files in os.walk(folder.path / inside))
        return sorted(
            f"{seen}/{(parent / file).as_posix()}" for parent, files in walked for file in files if ".so" in file
        )

    def _first(self, paths: Iterable[str]) -> _Library | None:
        """The first library among the paths that lie in the job's folders."""
        for path in paths:
            if (file := self._on_host(path)) and (symbols := _shared_library(file)):
                venvs = (self._job.folders["build"].path / venv for venv in _VENVS)
                is_dependency = any(map(file.is_relative_to, (*venvs, *self._job.needs.values())))
                return "dependency" if is_dependency else "builder", path, symbols
        return None

    def _in_toolchain(self, names: list[str], directories: Sequence[str], python: str) -> dict[str, _Library]:
        """Results for an image are cached. The host's libraries can change, so they are read each time."""
        outside = [directory for directory in directories if not self._on_host(directory)]
        if not names or not self._executor.isolated:
            return self._run_script(names, outside, python)
        image = digest("libraries", self._executor.identity, code_digest())
        keys = {name: digest(image, name, outside, python, self._job.cell.toolchain.path) for name in names}
        found: dict[str, _Library | None] = {}
        with self._store.lock(image[:32]):  # cells that share the image wait for the first one's results
            for name, key in keys.items():
                with self._store.slot(key) as slot:
                    if entry := slot.finished():
                        found[name] = msgspec.msgpack.decode((entry / _ENTRY).read_bytes(), type=_Library | None)
            new = [name for name in names if name not in found]
            found |= self._run_script(new, outside, python)
            for name in new:
                with self._store.slot(keys[name]) as slot:
                    (slot.draft() / _ENTRY).write_bytes(msgspec.msgpack.encode(found.get(name)))
                    slot.publish()
        return {name: library for name, library in found.items() if library}

    def _run_script(self, names: list[str], directories: Sequence[str], python: str) -> dict[str, _Library]:
        if not names:
            return {}
        folder, log = self._job.root / "libraries", self._job.root / "libraries.log"
        folder.mkdir(exist_ok=True)
        for leftover in folder.iterdir():
            remove_folder(leftover)
        mode = "copy" if self._executor.isolated else "link"
        step = Step(
            name="audit",
            argv=(
                "/bin/sh",
                "${scripts}/find_libraries.sh",
                mode,
                "${libraries}",
                ":".join(directories),
                python,
                *names,
            ),
            cwd="${libraries}",
            folders={"scripts": Folder(SCRIPTS), "libraries": Folder(folder, writable=True)},
            timeout=self._job.component.timeout,
            path=tuple(self._job.cell.toolchain.path),
        )
        try:
            if not self._executor.run(step, log).ok:
                said = log.read_text("utf-8", "replace").strip()[-500:]
                raise MachineError(f"the toolchain's libraries could not be read for the audit: {said}")
            found: dict[str, _Library] = {}
            for name in names:
                if symbols := _shared_library(folder / name):
                    source, _, path = (folder / f"{name}.from").read_text("utf-8", "replace").strip().partition(":")
                    found[name] = cast(Source, source), path, symbols
            return found
        finally:
            log.unlink(missing_ok=True)
            for name in names:  # the folder stays, because a container may still have it mounted
                remove_folder(folder / name)


def _shared_library(file: Path) -> Symbols | None:
    try:
        symbols = read_symbols(file)
    except BadInput:  # it is missing, or a linker script
        return None
    symbols.needed = {}  # only the audited files' symbols are resolved
    return symbols if symbols.format == "elf" and symbols.kind != "object" else None
