"""What binaries hold and lack, found without running them."""

import fnmatch
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs

from pipeline.binaries import device, gfx, kpack, manylinux, providers
from pipeline.binaries.amd import DeviceCode
from pipeline.binaries.checks import findings
from pipeline.binaries.inputs import Input, binaries_in
from pipeline.binaries.loader import ORIGIN, Binary, LibraryFinder, Source, may_have_a_launcher, preload_mode
from pipeline.binaries.model import Symbols
from pipeline.binaries.names import demangle
from pipeline.binaries.resolve import Resolution, resolve
from pipeline.binaries.symbols import HEAD_BYTES, opened, parse_symbols
from pipeline.record.audit import FileAudit, LoadFault, Undecided
from pipeline.text import listed

__all__ = ["audit", "findings"]

_SYSTEM_DIRECTORY = re.compile(r"(/usr)?/lib(32|64|/\w+-linux-\w+)?/?")


@dataclass
class _ReadFile:
    binary: Binary
    code: list[DeviceCode] = field(default_factory=list)
    split: kpack.Reference | None = None
    packed: list[tuple[str, DeviceCode]] | None = None  # of a kpack archive, with each library's key
    undecided: list[Undecided] = field(default_factory=list)


def audit(
    paths: Sequence[Path],
    *,
    provided_by: Sequence[Path] = (),
    root: Path | None = None,
    environment: LibraryFinder | None = None,
    preloads: Sequence[str] = (),
    platform_tag: str | None = None,
) -> list[FileAudit]:
    """One entry per binary in `paths`. Those in `provided_by` and in a build's `environment` are only linked to.

    `preloads` are globs on libraries that are loaded with RTLD_GLOBAL. `platform_tag` replaces each wheel's own.
    """
    files = [_read(found) for found in binaries_in(paths, root)]
    keys = {file.split.kernel_name for file in files if file.split}
    dependencies = [_read(found, keys) for found in binaries_in(provided_by)]
    binaries = [file.binary for file in (*files, *dependencies)]
    _add_preloads(binaries, preloads)
    preloaded = {b.package: list(b.package.preloads.outside if b.package else ()) for b in binaries}
    for binary in filter(preload_mode, binaries):
        preloaded[binary.package].append(binary.name)
    joined = _join_split_libraries(files, dependencies)
    resolutions, results = resolve(binaries, environment), []
    for file in files:
        binary = file.binary
        if binary not in joined:
            results.append(result := _device_code(file))
            _add_symbols(result, binary, resolutions[binary], binaries, "found" if environment else "given")
            if binary.is_linked and binary.symbols.format == "elf":
                _add_libraries(result, binary, resolutions[binary], real=bool(environment))
                result.preloads = preloaded[binary.package]
                _add_platform(result, binary, resolutions[binary], platform_tag)
    return results


def _read(found: Input, split_keys: set[str] | None = None) -> _ReadFile:
    """With `split_keys` the file is a dependency, whose device code matters only if it is those libraries'."""
    source: Source = "audited" if split_keys is None else "dependency"
    with opened(found.file, found.label) as data:
        head = data[:HEAD_BYTES]
        on_device = device.is_container(head) or device.is_device_elf(head)  # the host's loader never sees these
        symbols = Symbols("elf", "object") if on_device else parse_symbols(data, found.file.parent)
        file = _ReadFile(Binary(found.place, symbols, found.label, found.package, source))
        if kpack.is_archive(head):
            file.packed = list(kpack.device_code(data, split_keys))
            file.code = [code for _, code in file.packed]
        else:
            file.code = list(device.device_code(data, found.file.parent)) if split_keys is None else []
            file.split = device.kpack_reference(data)
    return file


def _add_preloads(binaries: list[Binary], globs: Sequence[str]) -> None:
    outside = [glob for glob in globs if not fnmatch.filter((name for b in binaries for name in b.names), glob)]
    for package in {binary.package for binary in binaries if binary.package}:
        package.preloads.patterns |= dict.fromkeys(globs, True)
        package.preloads.outside += outside


def _join_split_libraries(files: list[_ReadFile], dependencies: list[_ReadFile]) -> set[Binary]:
    """Gives each split library its device code. Returns the archives that belong to one, and so are not listed."""
    joined = set()
    archives = [file for file in (*files, *dependencies) if file.packed is not None]
    for file in files:
        for archive in archives if file.split else ():
            if code := [code for key, code in archive.packed or () if file.split and key == file.split.kernel_name]:
                joined.add(archive.binary)
                file.code += code if _finds_archive(file, archive.binary) else []
    # Beside host code, an archive's code counts only if a library will load it. By itself, it is listed as it is.
    if any(file.binary.is_linked for file in (*files, *dependencies)):
        for archive in archives:
            keys = {
                file.split.kernel_name for file in dependencies if file.split and _finds_archive(file, archive.binary)
            }
            archive.code = [code for key, code in archive.packed or () if key in keys]
            if not archive.code:
                archive.undecided.append(Undecided("no library here loads this archive, so its code does not count"))
    return joined


def _finds_archive(file: _ReadFile, archive: Binary) -> bool:
    """Between wheels the whole path must fit. Other files may not lie where they will be installed."""
    for path in file.split.kpack_search_paths if file.split else ():
        path = posixpath.normpath(posixpath.join(posixpath.dirname(file.binary.place), path.replace("\\", "/")))
        path, place = (path, archive.place) if file.binary.wheel and archive.wheel else (Path(path).name, archive.name)
        if fnmatch.fnmatchcase(place, path.replace("[", "[[]").replace(kpack.ANY_TARGET, "*")):
            return True
    return False


def _device_code(file: _ReadFile) -> FileAudit:
    # A template's kernel is in every object that uses it.
    unique = {structs.astuple(kernel): kernel for _, kernels in file.code for kernel in kernels}
    return FileAudit(
        path=file.binary.label,
        targets=sorted({gfx.plain(target) for target, _ in file.code}),
        target_ids=sorted({target for target, _ in file.code}),
        kpack_paths=file.split.kpack_search_paths if file.split else [],
        undecided=file.undecided,
        kernels=sorted(unique.values(), key=lambda kernel: (kernel.target, kernel.name)),
    )


def _readable(names: Iterable[str]) -> list[str]:
    return sorted(set(map(demangle, names)))


def _add_symbols(result: FileAudit, binary: Binary, found: Resolution, others: list[Binary], missing: str) -> None:
    external = {raw: libraries for raw, libraries in found.external.items() if raw not in found.unresolved}
    result.unresolved, result.external = _readable(found.unresolved), _readable(external)
    result.missing_libraries = found.absent
    undecided: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for raw, libraries in external.items():
        undecided[libraries].append(raw)
    for libraries in sorted(filter(None, undecided)):
        reason = f"{listed(libraries)} {'was' if len(libraries) == 1 else 'were'} not {missing}, and may define them"
        result.undecided.append(Undecided(reason, _readable(undecided[libraries])))
    for other in others if found.unresolved and binary.symbols.format == "elf" else ():
        if other.symbols.kind == "shared" and other.names.isdisjoint(binary.names):
            names = (raw for raw in found.unresolved & other.symbols.defined.keys())
            result.not_linked |= {demangle(raw): other.name for raw in names if not binary.symbols.needed[raw].version}


def _add_libraries(result: FileAudit, binary: Binary, found: Resolution, *, real: bool) -> None:
    for name, reason in found.faults.items():
        if may_have_a_launcher(binary):
            result.undecided.append(Undecided(f"it finds {name} only if LD_LIBRARY_PATH is set for it: {reason}"))
        else:
            result.load_faults.append(LoadFault(name, reason))
    result.unprovided_libraries = [
        name
        for name, other in found.links.items()
        if name not in found.faults and not _is_provided(name, other, binary, real=real)
    ]
    paths = [*binary.symbols.search_path, *(name for name in binary.symbols.libraries if "/" in name)]
    result.builder_paths = [
        path
        for path in dict.fromkeys(paths)
        if path and not ORIGIN.match(path) and not _SYSTEM_DIRECTORY.fullmatch(path)
    ]


def _is_provided(name: str, library: Binary | None, binary: Binary, *, real: bool) -> bool:
    if manylinux.is_system_library(name) or providers.is_driver(name):
        return True
    if real and not library:
        return False
    if providers.is_gpu_stack(name):
        return True
    if library:  # a wheel's users do not have the toolchain's system
        return library.source != "builder" and not (library.source == "system" and binary.wheel)
    project = "torch" if providers.is_torch(name) else name.partition(".")[0].lower()
    return bool(binary.wheel and binary.wheel.requires & {project, project.removeprefix("lib")})


def _add_platform(result: FileAudit, binary: Binary, found: Resolution, tag: str | None) -> None:
    shipped = {name for name, library in found.links.items() if library and library.package is binary.package}
    required = binary.symbols.required_versions
    versions = [version for version, name in required if manylinux.is_system_library(name) and name not in shipped]
    tags = [tag] if tag else manylinux.tags_of(binary.wheel.file_name) if binary.wheel else []
    result.system_versions = manylinux.newest(versions)
    result.oldest_platform = manylinux.oldest_platform(versions, binary.symbols.machine) if versions else None
    result.platform_faults = manylinux.faults(versions, binary.symbols.machine, tags)
