"""Finds the libraries that an ELF file needs, as glibc's loader does. docs/audit.md gives the order."""

import fnmatch
import functools
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Literal, Protocol

from pipeline.binaries import manylinux, providers
from pipeline.binaries.inputs import SCRIPTS, Package
from pipeline.binaries.model import Symbols

Source = Literal["audited", "dependency", "system", "builder"]  # "builder": only the build's machine has it
ORIGIN = re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}")
# Python links these. Before glibc 2.34, the last four were not part of libc.
_IN_EVERY_PROCESS = ("libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2", "libutil.so.1", "librt.so.1")
_NOT_IN_THE_BUILD = (
    "neither the toolchain nor the Python environment has it; install it there, "
    "or add its folder to LD_LIBRARY_PATH in the component's env"
)


@dataclass(eq=False)
class Binary:
    place: str
    symbols: Symbols
    label: str = ""
    package: Package | None = None  # None for a library of the build's environment
    source: Source = "audited"

    @property
    def name(self) -> str:
        return posixpath.basename(self.place)

    @property
    def is_linked(self) -> bool:
        return self.symbols.kind in ("shared", "executable")

    @property
    def wheel(self) -> Package | None:
        return self.package if self.package and self.package.kind == "wheel" else None

    @functools.cached_property
    def names(self) -> set[str]:
        """What others may call it."""
        names = {self.name, *(self.package.links.get(self.place, ()) if self.package else ())}
        if self.symbols.format == "coff":
            return {name.lower() for name in names}
        return names | {self.symbols.soname or self.name}

    @property
    def run_path(self) -> list[str]:
        """The absolute directories, with $ORIGIN filled in."""
        directories = map(self.expand, self.symbols.search_path)
        return [directory for directory in directories if posixpath.isabs(directory) or os.path.isabs(directory)]  # noqa: PTH117

    def expand(self, path: str) -> str:
        return ORIGIN.sub(lambda _: posixpath.dirname(self.place), path)


class LibraryFinder(Protocol):
    """The real libraries around a build."""

    def find(self, names: Collection[str], directories: Sequence[str]) -> Mapping[str, Binary]:
        """Those that exist, searching `directories` first. A name with `*` is a glob that ignores case."""


@dataclass
class Process:
    """What has been loaded so far."""

    by_name: dict[str, Binary] = field(default_factory=dict)
    links: dict[Binary, dict[str, Binary | None]] = field(default_factory=dict)  # None: the audit does not have it
    faults: dict[tuple[Binary, str], str] = field(default_factory=dict)
    scope: list[Binary] = field(default_factory=list)  # the files whose symbols a lookup sees
    absent: list[str] = field(default_factory=list)  # the libraries in that scope which the audit does not have

    def copy(self) -> "Process":
        return Process(dict(self.by_name), dict(self.links), dict(self.faults), list(self.scope), list(self.absent))


class Loader:
    def __init__(self, binaries: Iterable[Binary], environment: LibraryFinder | None, *, deep: bool) -> None:
        """Unless `deep`, the libraries that the environment's own libraries need are not read."""
        self._binaries = [binary for binary in binaries if binary.is_linked and binary.symbols.format == "elf"]
        self._environment, self._deep = environment, deep
        self._packages = list(dict.fromkeys(binary.package for binary in self._binaries if binary.package))
        self._by_place: dict[str, list[Binary]] = defaultdict(list)
        self._by_name: dict[str, list[Binary]] = defaultdict(list)
        for binary in self._binaries:
            self._by_place[binary.place].append(binary)
            for name in binary.names:
                self._by_name[name].append(binary)
        self._imported: dict[Package | None, Process] = {}

    def processes(self) -> Iterator[tuple[Process, list[Binary]]]:
        """Loads each audited file. One that others link is judged as they load it. Yields the files loaded."""
        audited = [binary for binary in self._binaries if binary.source == "audited"]
        linked = {name for binary in audited for name in binary.symbols.libraries}
        entries = {binary for binary in audited if _is_entry(binary) or binary.names.isdisjoint(linked)}
        seen: set[Binary] = set()
        for root in sorted(audited, key=lambda binary: binary not in entries):
            if root in entries or root not in seen:
                process = Process() if root.symbols.kind == "executable" else self._after_import(root).copy()
                # Another package's file is judged with what its own package preloads.
                loaded = [binary for binary in self._open(root, process) if _shipped_together(binary, root)]
                process.scope += self._global_providers(root)
                seen.update(loaded)
                yield process, [binary for binary in loaded if binary.source == "audited"]

    def _after_import(self, root: Binary) -> Process:
        """A process that has imported the root's package and its dependencies, so their preloads are in place."""
        if root.package in self._imported:
            return self._imported[root.package]
        process = self._imported[root.package] = Process()
        packages = [package for package in self._packages if not _same_project(package, root.package)]
        modes = {binary: preload_mode(binary) for binary in self._binaries if binary.package in packages}
        preloaded = [binary for binary, mode in modes.items() if mode is not None]
        process.by_name = {binary.symbols.soname: binary for binary in preloaded if binary.symbols.soname}
        globs = sorted({glob for package in packages for glob in package.preloads.outside})
        absent = self._open_from_environment(self._environment, globs, root, process) if self._environment else globs
        for binary in preloaded:
            self._open(binary, process, visible=bool(modes[binary]))
        process.absent += [glob.removesuffix("*") for glob in absent]
        return process

    def _open_from_environment(
        self, environment: LibraryFinder, globs: list[str], root: Binary, process: Process
    ) -> list[str]:
        """Loads the libraries of every process, and those that `globs` name. Returns the globs that match none."""
        plain = {glob: glob.removesuffix("*") for glob in globs}  # a toolchain is searched only by name
        # Asking for the root's libraries at the same time saves a step in the toolchain.
        wanted = [*_IN_EVERY_PROCESS, *filter(manylinux.is_system_library, root.symbols.libraries), *globs]
        found = dict(environment.find(wanted, ()))
        found |= environment.find([plain[glob] for glob in globs if glob not in found], ())
        for name in (*_IN_EVERY_PROCESS, *globs, *plain.values()):
            if name in found and found[name].symbols.machine == root.symbols.machine:
                self._open(found[name], process)
        return [glob for glob in globs if glob not in found and plain[glob] not in found]

    def _global_providers(self, root: Binary) -> list[Binary]:
        """The files whose symbols need no link: a program that may load a plugin, and a file given by itself."""
        return [
            binary
            for binary in self._binaries
            if binary.names.isdisjoint(root.names)  # not another build of the same file
            and binary.package
            and (
                (binary.source == "dependency" and binary.package.kind == "file")
                or (binary.symbols.kind == "executable" and root.symbols.kind == "shared" and not binary.wheel)
            )
        ]

    def _open(self, root: Binary, process: Process, *, visible: bool = True) -> list[Binary]:
        """Loads breadth first, as `dlopen` does, and returns the root with all that it links."""
        if root.symbols.soname:
            process.by_name.setdefault(root.symbols.soname, root)
        chains = {root: [root]}  # each file, then the files that led to it
        level = [root]
        while level:
            new = [binary for binary in level if binary not in process.links and (binary.package or self._deep)]
            for binary in new:
                process.links[binary] = {name: self._find(name, chains[binary], process) for name in _needed(binary)}
            self._ask_environment(new, process)
            found = [(b, other) for b in level for other in process.links.get(b, {}).values() if other]
            level = []
            for binary, other in found:
                if other not in chains:
                    chains[other] = [other, *chains[binary]]
                    level.append(other)
        if visible:
            process.scope += chains
            process.absent += [name for b in chains for name, other in process.links.get(b, {}).items() if not other]
        return list(chains)

    def _ask_environment(self, binaries: list[Binary], process: Process) -> None:
        wanted = [(binary, name) for binary in binaries for name, other in process.links[binary].items() if not other]
        if not self._environment or not wanted:
            return
        paths = (path for b, _ in wanted for path in (b.symbols.search_path if b.package else b.run_path))
        found = self._environment.find(
            {name for _, name in wanted}, list(dict.fromkeys(filter(posixpath.isabs, paths)))
        )
        for binary, name in wanted:
            if name in found and found[name].symbols.machine == binary.symbols.machine:
                process.links[binary][name] = process.by_name.setdefault(name, found[name])
            elif name not in found and binary.source == "audited" and providers.is_gpu_stack(name):
                process.faults.setdefault((binary, name), _NOT_IN_THE_BUILD)

    def _find(self, name: str, chain: list[Binary], process: Process) -> Binary | None:
        binary = chain[0]
        if name in process.by_name:
            return process.by_name[name]
        found = None
        for place in self._search(name, chain):
            if found := self._nearest(self._by_place.get(place, ()), binary):
                break
            if binary.wheel and place in binary.wheel.files and place not in self._by_place:
                process.faults[binary, name] = "the wheel's file of that name is not a shared library"
                return None
        found = found or self._outside_the_run_path(name, binary, process)
        if found:
            process.by_name[name] = found
            process.by_name.setdefault(found.symbols.soname or name, found)
        return found

    def _search(self, name: str, chain: list[Binary]) -> Iterator[str]:
        """The places that the loader tries before the system's directories."""
        binary = chain[0]
        owners = [binary] if binary.symbols.has_runpath else [b for b in chain if not b.symbols.has_runpath]
        paths = [(owner, f"{directory}/{name}") for owner in owners for directory in owner.run_path]
        for owner, path in [(binary, binary.expand(name))] if "/" in name else paths:
            if not owner.wheel:
                yield os.path.realpath(path).replace(os.sep, "/")
            elif all(self._is_folder(path[: up.start()]) for up in re.finditer(r"/\.\.(?=/)", path)):
                yield posixpath.normpath(path)

    def _is_folder(self, path: str) -> bool:
        """`missing/..` leads nowhere."""
        return any(posixpath.normpath(path or "/") in package.folders for package in self._packages)

    def _outside_the_run_path(self, name: str, binary: Binary, process: Process) -> Binary | None:
        """A dependency is imported first, and a folder is put on the library path. A wheel must find its own files."""
        file_name = posixpath.basename(name)
        named = self._by_name.get(file_name, ())
        if not binary.wheel or binary.source != "audited":
            return self._nearest(named, binary)
        others = [other for other in named if other.package is not binary.package]
        if len(others) < len(named):  # it ships its own copy, which a wheel that is merely audited too cannot replace
            others = [other for other in others if not (other.wheel and other.source == "audited")]
        if found := self._nearest(others, binary):
            return found
        preloaded = any(fnmatch.fnmatchcase(name.lower(), glob.lower()) for glob in binary.wheel.preloads.outside)
        if preloaded or manylinux.is_system_library(name):
            return None
        own = [other for other in self._binaries if other.package is binary.package and other is not binary]
        similar = [other for other in own if other.name == file_name]
        links_torch = any(providers.is_torch(n) and not any(n in b.names for b in own) for n in _needed(binary))
        if not similar and not (links_torch and providers.is_loaded_by_torch(name)):
            similar = [other for other in own if _stem(file_name) in map(_stem, other.names)]
        if not similar:
            return None
        shipped = max(similar, key=lambda other: file_name in other.names)
        process.faults[binary, name] = _why_not_found(name, binary, shipped)
        return shipped  # so that its symbols are not reported as well

    def _nearest(self, candidates: Iterable[Binary], binary: Binary) -> Binary | None:
        folders = set(PurePosixPath(binary.place).parents)

        def closeness(other: Binary) -> tuple[bool, int]:
            return other.package is binary.package, len(set(PurePosixPath(other.place).parents) & folders)

        usable = (other for other in candidates if other.symbols.machine == binary.symbols.machine)
        return max((b for b in usable if not _same_project(b.package, binary.package)), key=closeness, default=None)


def preload_mode(binary: Binary) -> bool | None:
    """True if its package loads it with RTLD_GLOBAL, False if without, and None if it does not."""
    if not binary.package or binary.symbols.kind != "shared":
        return None
    names = {binary.name, *binary.package.links.get(binary.place, ())}
    return max((mode for name in names if (mode := binary.package.preloads.mode(name)) is not None), default=None)


def may_have_a_launcher(binary: Binary) -> bool:
    """A program inside a package is often started by Python code that sets LD_LIBRARY_PATH."""
    return binary.symbols.kind == "executable" and posixpath.dirname(binary.place) != SCRIPTS


def _needed(binary: Binary) -> list[str]:
    return list(dict.fromkeys(binary.symbols.libraries))


def _is_entry(binary: Binary) -> bool:
    """Whether it is loaded directly, even if another file links it."""
    is_module = f"PyInit_{binary.name.partition('.')[0]}" in binary.symbols.defined
    return is_module or binary.symbols.kind == "executable" or preload_mode(binary) is not None


def _shipped_together(binary: Binary, root: Binary) -> bool:
    return binary.package is root.package or not (binary.wheel or root.wheel)


def _same_project(first: Package | None, second: Package | None) -> bool:
    """Two wheels of one project are never installed together."""
    if not first or not second or first is second:
        return False
    return first.kind == second.kind == "wheel" and first.project == second.project


def _stem(name: str) -> str:
    """A library's name without its version, auditwheel's hash and Python's ABI tag."""
    return re.sub(r"[-.][0-9a-f]{8}(?=[-.])|\.(abi3|cpython-[\w-]+)|\.so(\..*)?$", "", name.lower())


def _why_not_found(name: str, binary: Binary, shipped: Binary) -> str:
    member = shipped.label.rpartition("!")[2]
    if shipped.symbols.machine != binary.symbols.machine:
        return f"the wheel's {member} is for another processor"
    if "/" in name:
        return f"that is a path on the machine that built it; the wheel ships {member}"
    if shipped.name != name:
        return f"the wheel ships it under another name, {member}"
    relative = posixpath.relpath(posixpath.dirname(shipped.place), posixpath.dirname(binary.place))
    has = f"its own is {':'.join(binary.symbols.search_path)}" if binary.symbols.search_path else "it has none"
    return (
        f"the wheel ships {member}, which no run path reaches ({has}); add {f'$ORIGIN/{relative}'.removesuffix('/.')}"
    )
