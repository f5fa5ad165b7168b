"""A source tree, read once to find the files that hold the names of missing symbols."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

from pipeline.diagnose.hipify import hipified_names, origin, shared_stem
from pipeline.diagnose.phrases import Finder
from pipeline.diagnose.why.cmake import CMAKE_FILES, CMakeFiles
from pipeline.diagnose.why.cpp import HEADERS
from pipeline.diagnose.why.reading import text_of
from pipeline.record.evidence import Site

SOURCES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip")
MAX_SITES = 10
_MAX_WORD = 1000
_MAX_FILE_BYTES = 16 << 20


class SourceTree:
    def __init__(self, folder: Path, names: Iterable[list[str]]) -> None:
        """`names` are split into their scopes."""
        self.files = set(_code_and_cmake(folder))
        self.read = functools.cache(lambda file: text_of(folder / file))
        self.cmake = CMakeFiles(sorted(file for file in self.files if file.endswith(CMAKE_FILES)), self.read)
        self._holding: dict[bytes, set[str]] = defaultdict(set)
        words = {_searchable(word) for name in names for word in (*name[-2:], "::".join(name[-2:]))}
        finder = Finder(((word, False) for word in sorted(words)), whole_words=True)
        for file in self.files:
            if not file.endswith(CMAKE_FILES):
                with (folder / file).open("rb", buffering=0) as stream:
                    data = stream.read() if os.fstat(stream.fileno()).st_size <= _MAX_FILE_BYTES else b""
                for word, _ in finder.all_in(data):
                    self._holding[word].add(file)

    def holding(self, word: str) -> set[str]:
        return self._holding[_searchable(word)]

    def compiled_as(self, file: str) -> list[str]:
        """A clean checkout lacks hipify's output, so its CUDA file stands for that too."""
        made = hipified_names(file)
        return [file] if self.files.intersection(made) else [file, *made]

    def sources_of(self, compiled: Iterable[str]) -> set[str]:
        return {file for name in compiled for file in self._with_same_stem(name) if name in self.compiled_as(file)}

    def sources_of_objects(self, objects: Iterable[str]) -> set[str]:
        """Builds call the object of `fir.cpp` `fir.o`, `fir.cpp.obj` or, under FindHIP, `dsp_generated_fir.cpp.o`."""
        stems = (PureWindowsPath(output.rstrip(")").rpartition("(")[2]).stem for output in objects)
        return {
            file
            for name in (stem.rpartition("_generated_")[2] for stem in stems)
            for file in self._with_same_stem(name)
            for compiled in map(PureWindowsPath, self.compiled_as(file))
            if file.endswith(SOURCES) and name in (compiled.name, compiled.stem)
        }

    def with_origins(self, found: list[Site]) -> list[Site]:
        """Hipify leaves the CUDA file beside its output; that is one site, not two."""
        found = found[: 2 * MAX_SITES]
        for site in found:
            site.origin = origin(
                site.location, lambda file: self.read(file) or None, self._with_same_stem(site.location.file)
            )
        originals = {site.origin.file for site in found if site.origin and site.origin.file != site.location.file}
        return [site for site in found if site.location.file not in originals][:MAX_SITES]

    def _with_same_stem(self, file: str) -> list[str]:
        return self._by_stem.get(shared_stem(file), [])

    @functools.cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for file in self.files:
            files[shared_stem(file)].append(file)
        return files


def _searchable(word: str) -> bytes:
    """The source may put spaces after `operator`, and a destructor's `~` begins no word."""
    return (re.sub(r"\boperator\W.*", "operator", word).lstrip("~")[:_MAX_WORD] or "_").encode()


def _code_and_cmake(folder: Path, inside: str = "") -> Iterator[str]:
    with os.scandir(folder / inside) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False) and not entry.name.startswith((".", "CMakeFiles")):
                yield from _code_and_cmake(folder, f"{inside}{entry.name}/")
            elif entry.name.endswith((*SOURCES, *HEADERS, *CMAKE_FILES)) and entry.is_file():
                yield inside + entry.name
