"""From a line of hipify's output back to the CUDA line that it was made from."""

import posixpath
import re
from collections.abc import Callable, Collection
from difflib import SequenceMatcher

from pipeline.record.findings import Location

_RENAMES = (("cuda", "hip"), ("CUDA", "HIP"), ("THC", "THH"))
_GETS_BANNER = (".cu", ".cuh", ".c", ".cc", ".cpp", ".h", ".hpp")
_DEVICE_CODE = re.compile(r"<<<|hipLaunchKernelGGL|__global__|__shared__|\b__syncthreads\b[ \t\n]*\(")
_RUNTIME_HEADER = re.compile(r"""#include [<"](?:cuda_runtime|cuda|hip/hip_runtime|hip/hip_runtime_api)\.h[>"]""")
_PLATFORM_WORDS = re.compile(r"cuda|hip|roc|cu|th[ch]|\W")
_SEARCHED_LINES = 200


def origin(location: Location, read: Callable[[str], str | None], files: Collection[str]) -> Location | None:
    """None if hipify did not make the file. The line is None if hipify, or a later patch, added it.

    `files` are the tree's paths, and `read` gives the text of one. `location` may carry any folders before the
    tree's root. The hipified file need not exist: the lines that hipify adds at the top are then worked out.
    """
    found = _source_of(posix_path(location.file), files)
    if found is None:
        return None
    source, made = found
    cuda = read(source)
    if cuda is None or location.line is None:
        return Location(source)
    hip = read(made)
    if hip is not None:
        return Location(source, _aligned(location.line, _comparable(hip), _comparable(cuda)))
    line = location.line - _added_lines(source, cuda)
    return Location(source, line if 0 < line <= cuda.count("\n") + 1 else None)


def likely_source(file: str) -> str | None:
    """The file name that `file` suggests, where the sources are not at hand."""
    stem, extension = posixpath.splitext(posixpath.basename(posix_path(file)))
    if not stem.endswith("_hip"):
        return None
    return stem.removesuffix("_hip") + (".cu" if extension == ".hip" else extension)


def hipified_names(path: str) -> list[str]:
    """What hipify may call its copy of `path`: in an extension, in PyTorch, and with `_hip` on a renamed `.cu`."""
    folder, name = posixpath.split(path)
    stem, extension = posixpath.splitext(name)
    new_folder, new_stem = _renamed(folder), _renamed(stem)
    new_extension = ".hip" if extension == ".cu" else extension
    names = [posixpath.join(new_folder, new_stem + new_extension)]
    if new_folder == folder:
        names.append(posixpath.join(folder, "hip", new_stem + new_extension))
    names.append(posixpath.join(new_folder, f"{new_stem}_hip{new_extension}"))
    return [name for name in names if name != path]


def shared_stem(file: str) -> str:
    """The same for a file and for each name that hipify may give it."""
    name = file.rpartition("/")[2]
    return _renamed(name.rpartition(".")[0] or name).replace("_hip", "")


def _source_of(file: str, files: Collection[str]) -> tuple[str, str] | None:
    """The source and its hipified path. The longest match wins, so that equal names in two folders stay apart."""
    stem = posixpath.splitext(posixpath.basename(file))[0].removesuffix("_hip")
    pairs = [
        (source, made)
        for source in sorted(path for path in files if stem in _renamed(path))
        for made in hipified_names(source)
        if f"/{file}".endswith(f"/{made}")
    ]
    # `iir_hip.hip` could be `iir.hip` hipified again, but `iir_cuda.cu` is the likelier source.
    return max(pairs, key=lambda pair: (len(pair[1]), -hipified_names(pair[0]).index(pair[1])), default=None)


def posix_path(file: str) -> str:
    return posixpath.normpath(file.replace("\\", "/"))


def _renamed(text: str) -> str:
    for cuda, hip in _RENAMES:
        text = text.replace(cuda, hip)
    return text


def _added_lines(source: str, text: str) -> int:
    gets_header = _DEVICE_CODE.search(text) and not _RUNTIME_HEADER.search(text)
    return source.endswith(_GETS_BANNER) + bool(gets_header)


def _comparable(text: str) -> list[str]:
    """Lines without the words that hipify swaps, so that most are equal on both sides."""
    return [_PLATFORM_WORDS.sub("", line) or line.strip() for line in text.lower().split("\n")]


def _aligned(line: int, hip: list[str], cuda: list[str]) -> int | None:
    index = line - 1
    for _, start, end, cuda_start, cuda_end in SequenceMatcher(
        None, hip, cuda, autojunk=len(cuda) > 5000
    ).get_opcodes():
        if start <= index < end:
            if end - start == cuda_end - cuda_start:
                return cuda_start + index - start + 1
            candidates = range(cuda_start, min(cuda_end, cuda_start + _SEARCHED_LINES))
            likeness, best = max(
                ((SequenceMatcher(None, hip[index], cuda[at]).ratio(), at) for at in candidates), default=(0, 0)
            )
            return best + 1 if likeness > 0.6 else None
    return None
