"""Decides whether a compile error is the project's, or comes from the substitute toolchain and torch."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from pipeline.inventory.files import CODE
from pipeline.record.findings import Finding, Location

_MISSING = re.compile(r"'(.+)' file not found|(\S+): No such file or directory")
_CUDA_HEADER = re.compile(
    r"(?:cub|cuda|cooperative_groups|crt|nvtx3|thrust/system/cuda)/.*|(?:cuda(?:_(?:runtime(?:_api)?|b?fp?\d+|"
    r"profiler_api|pipeline\w*|awbarrier\w*|occupancy))?|cudaTypedefs|cu(?:blas|sparse|rand|fft|solver|dnn|Complex)\w*|"
    r"cooperative_groups|device_launch_parameters|device_functions|math_constants|mma|nvrtc|nvToolsExt)\.h"
)
_TORCH_CUDA_HEADER = re.compile(r"/torch/include/((?:ATen|c10)/(?:.*/)?cuda/.*)")
_NVCC_FLAG = re.compile(
    r"(?:unknown argument|unsupported option|unrecognized command-line option):? .-{1,2}(?:use_fast_math|expt-|"
    r"extended-lambda|gencode|generate-|ptxas-options|Xptxas|Xcompiler|Xfatbin|Xcudafe|compiler-options|lineinfo|"
    r"threads|maxrregcount|ccbin|rdc|fmad|ftz)"
)
_HIP_NAME = re.compile(r"['\u2018](?:__)?(?:hip|HIP_|roc)\w+['\u2019]")
# A project may have a folder of one of these names too, as hipify makes `hip` from `cuda`.
_OUTSIDE_FOLDERS = re.compile(r"(?:hip\w*|roc\w*|cuda|cub|thrust|torch|ATen|c10|pybind11|sys|linux)/")
_PLACE = re.compile(r"((?:/|\.\.?/)[^:]*):(\d+)[:,]")
_INCLUDED = re.compile(r"(?:In file included| +) from ")
_DIAGNOSTIC = re.compile(r": (?:fatal error|error|warning): ")
_MARKER = re.compile(r'# \d+ "(.*)"')
_INCLUDE = re.compile(r'#include [<"](.+?)[>"]')


@dataclass(frozen=True)
class TorchSource:
    """What is known of a changed torch whose installed headers take a wheel's place."""

    files: Collection[str]  # of its source
    earlier: Collection[str] = ()  # files that it had before the change
    is_exact: bool = False  # the compilers are the build's own too, so an error in any header is one of the build

    def has_lost(self, header: str) -> bool:
        return _holds(self.earlier, header) and not _holds(self.files, header)


def _holds(files: Iterable[str], header: str) -> bool:
    end = "/" + re.sub(r"^(?:\.\.?/)+", "", posixpath.normpath(header))
    return any(f"/{file}".endswith(end) for file in files)


@dataclass(frozen=True)
class Project:
    """The hipified copy, as one compiler run sees it."""

    root: str
    directory: str  # of the run
    files: Collection[str]
    include_folders: Sequence[str] = ()
    torch: TorchSource | None = None

    def own(self, path: str) -> str | None:
        """The path within the project, if that is where it is."""
        whole = posixpath.normpath(posixpath.join(self.directory, path))
        return whole.removeprefix(f"{self.root}/") if whole.startswith(f"{self.root}/") else None

    def has_header(self, name: str) -> bool:
        return _holds(self.files, name)

    def folder_for(self, header: str, includer: str) -> str | None:
        """The project's own folder of headers that the include's path starts with."""
        first, slash, _ = header.partition("/")
        if not slash or _OUTSIDE_FOLDERS.match(header):
            return None
        beside = posixpath.join(self.root, posixpath.dirname(includer))
        if first in (".", ".."):
            return posixpath.dirname(self.own(f"{beside}/{header}") or "") or None
        folders = filter(None, (self.own(f"{base}/{first}") for base in (*self.include_folders, beside)))
        code = [file for file in self.files if file.endswith(CODE)]
        return next((folder for folder in folders if any(file.startswith(f"{folder}/") for file in code)), None)

    def place(self, location: Location | None) -> Location | None:
        return Location(file, location.line) if location and (file := self.own(location.file)) else None


@dataclass(frozen=True)
class Blamed:
    """The error is the project's."""

    place: Location | None  # in the hipified copy; None if no line of it is named
    why: str | None = None


def blame(
    error: Finding, log: Sequence[str], project: Project, control_compiles: Callable[[], bool], other_rocm: str | None
) -> Blamed | str:
    """A string says why the error tells nothing about the project.

    `control_compiles` tries a file that has the source's outside includes and none of its code.
    `other_rocm` is the version that the real build has, if the toolchain's is another.
    """
    if error.kind != "compile" or error.rule in ("compiler-crash", "compiler-assertion"):
        return error.message
    before, after = log[: (error.line or 1) - 1], log[error.line or 0 :]
    if error.rule == "missing-header" and (missing := _MISSING.search(error.message)):
        return _missing_header(missing[1] or missing[2], error.location, _include_chain(before), project)
    if other_rocm and _HIP_NAME.search(error.message):
        return f"{error.message}; ROCm {other_rocm}, which the cell builds with, may differ there"
    if place := project.place(error.location):
        return Blamed(place)
    if _NVCC_FLAG.search(error.message):
        return Blamed(None, "setup.py passes a flag of nvcc's on ROCm too.")
    is_exact = bool(project.torch and project.torch.is_exact)
    if not (is_exact or control_compiles()):
        where = f"{error.location}: " if error.location else ""
        return f"a file with none of the project's code fails too: {where}{error.message}"
    frames = [*_notes(after), *_instantiations(before), *reversed(_include_chain(before))]
    place = next(filter(None, map(project.place, frames)), None)
    remark = f"The error is at {error.location}{'' if is_exact else ', which compiles without this code'}."
    return Blamed(place, remark if error.location else None)


def outside_includes(preprocessed: Iterable[str], project: Project) -> list[str]:
    """From the output of `-E -dI`: the lines by which the project includes headers that are not its own."""
    found, inside = [], False
    for line in preprocessed:
        if marker := _MARKER.match(line):
            inside = not marker[1].startswith("<") and project.own(marker[1]) is not None
        elif inside and (include := _INCLUDE.match(line)) and not project.has_header(include[1]):
            found.append(include[0])
    return found


def _missing_header(name: str, at: Location | None, chain: list[Location], project: Project) -> Blamed | str:
    frames = [*chain, *filter(None, [at])]
    last = max((index for index, frame in enumerate(frames) if project.place(frame)), default=None)
    if last is not None:
        place, entered = project.place(frames[last]), frames[last + 1 :]
        untranslated = _TORCH_CUDA_HEADER.search(entered[0].file) if entered else None
        if untranslated or (not entered and _CUDA_HEADER.fullmatch(name)):
            return Blamed(
                place,
                f"hipify left this include of {untranslated[1] if untranslated else name} as it was. It translates "
                "the names in its table, in the sources of a CUDAExtension and in the headers that it finds from "
                "them, beside the including file or under include_dirs.",
            )
        if not entered and project.has_header(name):
            return Blamed(place, f"The project has {name}, but no include folder leads to it.")
        if not entered and place and (folder := project.folder_for(name, place.file)):
            return Blamed(place, f"{name} would be under {folder}, the project's own folder, and is not there.")
        if project.torch and project.torch.has_lost(name):
            return Blamed(place, f"torch had {name} before the change, and does not have it after.")
    return f"{name} is in neither the project, the toolchain nor this torch{'' if project.torch else ' wheel'}"


def _places(lines: Iterable[str]) -> list[Location]:
    return [Location(found[1], int(found[2])) for line in lines if (found := _PLACE.search(line))]


def _include_chain(before: Sequence[str]) -> list[Location]:
    """Outermost first. A compiler does not repeat a chain, so the last one holds."""
    lines: list[str] = []
    for line in reversed(before):
        if _INCLUDED.match(line):
            lines.append(line)
        elif lines:
            break
    is_gcc = any(line.startswith(" ") for line in lines)  # which lists the innermost first
    return _places(lines if is_gcc else reversed(lines))


def _until_diagnostic(lines: Iterable[str]) -> Iterable[str]:
    for line in lines:
        if _DIAGNOSTIC.search(line):
            return
        yield line


def _notes(after: Sequence[str]) -> list[Location]:
    return _places(line for line in _until_diagnostic(after) if " note: " in line)


def _instantiations(before: Sequence[str]) -> list[Location]:
    return _places(line for line in _until_diagnostic(reversed(before)) if "required from" in line)[::-1]
