"""Which of a linked file's undefined symbols nothing will provide. docs/audit.md states the rule."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from pipeline.binaries import manylinux, providers
from pipeline.binaries.loader import Binary, LibraryFinder, Loader, Process
from pipeline.binaries.model import Symbol, Symbols


@dataclass
class Resolution:
    """Symbols go by their raw names."""

    unresolved: set[str] = field(default_factory=set)
    external: dict[str, tuple[str, ...]] = field(default_factory=dict)  # with the libraries that leave it undecided
    absent: list[str] = field(default_factory=list)  # needed by it or by its libraries, and not at hand
    links: dict[str, Binary | None] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)  # why a needed library is not found


def resolve(binaries: Sequence[Binary], environment: LibraryFinder | None) -> dict[Binary, Resolution]:
    """The result for each audited file."""
    results = _elf_results(Loader(binaries, environment, deep=False), real=bool(environment))
    # Reading what the toolchain's libraries link is slow, and matters only for a symbol that is still missing.
    if environment and any(result.unresolved for result in results.values()):
        results = _elf_results(Loader(binaries, environment, deep=True), real=True)
    dlls: dict[str, list[Binary]] = defaultdict(list)
    for binary in binaries:
        for name in binary.names if binary.is_linked and binary.symbols.format == "coff" else ():
            dlls[name].append(binary)
    for binary in binaries:
        if binary.source == "audited" and binary not in results:
            # An object or archive is not linked yet, so any of its symbols may still be provided.
            unlinked = Resolution(external=dict.fromkeys(_required(binary), ()))
            results[binary] = _pe_result(binary, dlls) if binary.is_linked else unlinked
    return results


def _required(binary: Binary) -> dict[str, Symbol]:
    return {raw: symbol for raw, symbol in binary.symbols.needed.items() if symbol.binding != "weak"}


def _pe_result(binary: Binary, dlls: dict[str, list[Binary]]) -> Resolution:
    result = Resolution(absent=[name for name in binary.symbols.libraries if name.lower() not in dlls])
    for raw, symbol in _required(binary).items():
        given = dlls.get((symbol.library or "").lower())
        if not given or raw.startswith(f"{symbol.library}#"):
            result.external[raw] = ()
        elif not any(raw in library.symbols.defined for library in given):
            result.unresolved.add(raw)
    return result


def _elf_results(loader: Loader, *, real: bool) -> dict[Binary, Resolution]:
    """A library that several files load must work with each of them."""
    results: dict[Binary, Resolution] = defaultdict(Resolution)
    for process, loaded in loader.processes():
        for binary in loaded:
            result, links = results[binary], process.links[binary]
            result.links = links
            result.faults |= {name: process.faults[binary, name] for name in links if (binary, name) in process.faults}
            result.absent = list(dict.fromkeys([*result.absent, *_absent_below(binary, process)]))
            absent = _AbsentLibraries(binary, process, real)
            for raw, symbol in _undefined(binary, process).items():
                undecided_by = absent.candidates(raw, symbol)
                if undecided_by is None:
                    result.unresolved.add(raw)
                else:
                    result.external[raw] = undecided_by
    return dict(results)


def _absent_below(binary: Binary, process: Process) -> list[str]:
    files, absent = [binary], []
    for file in files:
        for name, other in process.links.get(file, {}).items():
            if other is None:
                absent.append(name)
            elif other not in files:
                files.append(other)
    return absent


def _undefined(binary: Binary, process: Process) -> dict[str, Symbol]:
    wanted, links = _required(binary), process.links[binary]
    # The loader checks first that each library has the versions that are asked of it.
    lacking = {
        (version, name)
        for version, name in binary.symbols.required_versions
        if (library := links.get(name)) and library.symbols.versions and version not in library.symbols.versions
    }
    for other in dict.fromkeys(process.scope):
        for raw in wanted.keys() & other.symbols.defined.keys():
            symbol = wanted[raw]
            if (symbol.version, symbol.library) not in lacking and _has_version(other.symbols, raw, symbol.version):
                del wanted[raw]
    return wanted


def _has_version(library: Symbols, raw: str, version: str | None) -> bool:
    return version is None or raw not in library.versions_of or version in library.versions_of[raw]


class _AbsentLibraries:
    """What the libraries that the audit does not have could define for one file."""

    def __init__(self, binary: Binary, process: Process, real: bool) -> None:
        self._binary = binary
        # A build has searched for the GPU's libraries. One that is needed and missing fails by itself.
        failed = {name for _, name in process.faults}
        absent = (name for name in process.absent if not real or name in failed or not providers.is_gpu_stack(name))
        self._absent = {name: providers.family_of(name) for name in absent}
        # A build does not guess a library's symbols from its name, except for the driver's and the system's.
        self._unverified = {
            name
            for name in self._absent
            if real and not (providers.is_driver(name) or manylinux.is_system_library(name))
        }
        self._versioned = {library for _, library in binary.symbols.required_versions}
        self._assumed = list(providers.FROM_THE_PROGRAM)
        if not real or not any(other.name.startswith(("libc.so", "libc-")) for other in process.scope):
            self._assumed.append(providers.GLIBC)
            # Python has no C++ runtime, but any library other than glibc may bring one.
            if not binary.wheel or any(family is not providers.GLIBC for family in self._absent.values()):
                self._assumed.append(providers.CPP_RUNTIME)

    def candidates(self, raw: str, symbol: Symbol) -> tuple[str, ...] | None:
        """None if nothing could define it; () if its name or version shows what will; else the libraries that might."""
        if symbol.library:
            if symbol.library in self._unverified:
                return (symbol.library,)
            # glibc moves symbols between its libraries, and keeps their versions.
            family = providers.family_of(symbol.library)
            moved = family in (providers.GLIBC, providers.CPP_RUNTIME) and family in self._absent.values()
            return () if symbol.library in self._absent or moved else None
        name = providers.Name.of(raw)
        trusted = (family for library, family in self._absent.items() if family and library not in self._unverified)
        known = [*self._assumed, *trusted]
        if any(family.may_define(name) and not family.may_define_any(name) for family in known):
            return ()
        return tuple(library for library in self._absent if self._might_define(library, name)) or None

    def _might_define(self, library: str, name: providers.Name) -> bool:
        if family := self._absent[library]:
            return family.may_define(name) or providers.shares_internals(self._binary.name, family, name)
        if providers.only_torch_defines(self._binary.name, name) and not re.match("lib(torch|c10)", library):
            return False
        # The linker would have given the name a version, had it found it in a library that uses them.
        return not (library in self._versioned and name.is_cpp and name.text.partition("::")[0] in self._namespaces)

    @functools.cached_property
    def _namespaces(self) -> set[str]:
        """The outermost scopes of the file's strong C++ definitions."""
        strong = (raw for raw, symbol in self._binary.symbols.defined.items() if symbol.binding == "strong")
        starts = filter(None, (re.match(r"_ZNK?(\d{1,4})(.*)", raw) for raw in strong))
        return {start[2][: int(start[1])] for start in starts}
