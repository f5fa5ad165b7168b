"""Which of a build's objects define or reference a name, and which links they go into."""

import functools
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from pipeline.binaries.names import demangle, is_among, scopes
from pipeline.binaries.symbols import Symbol, Symbols, read_symbols
from pipeline.diagnose.why.reading import text_of
from pipeline.errors import BadInput
from pipeline.record.evidence import Compilation, ObjectDefinition

_UNRELATED_BYTES = 64 << 20  # of objects whose source does not hold the name: a macro or a header may bring it
_LINK = re.compile(r"^build ((?:\$.|[^:$\n])+): \w+?_(\w+)_LINKER\S* (.*)$", re.MULTILINE)


class _Link(NamedTuple):
    outputs: list[str]
    is_shared: bool
    inputs: set[str]


class BuildObjects:
    def __init__(self, build_dir: Path, compiled: list[Compilation], mentioning: Collection[str]) -> None:
        self._build_dir = build_dir
        self._read: list[tuple[Compilation, Symbols]] = []
        budget = _UNRELATED_BYTES
        for compilation in compiled:
            path = build_dir / compilation.output
            if compilation.file not in mentioning and path.is_file():
                budget -= path.stat().st_size
            if (compilation.file in mentioning or budget > 0) and (symbols := _final_symbols(path)):
                self._read.append((compilation, symbols))

    @property
    def files(self) -> set[str]:
        return {compilation.file for compilation, _ in self._read}

    def needing(self, name: list[str], wanted: list[str]) -> list[Compilation]:
        """The objects that reference this overload of the name."""
        return [
            compilation
            for compilation, symbols in self._read
            if any(is_among(raw, wanted) for raw in _named(symbols.needed, name))
        ]

    def defining(self, name: list[str], users: list[Compilation]) -> list[ObjectDefinition]:
        found = {
            (demangle(raw), compilation.output): self._built(raw, compilation, symbols, users)
            for compilation, symbols in self._read
            for raw in _named(symbols.defined, name)
        }
        return list(found.values())

    def _built(
        self, raw: str, compilation: Compilation, symbols: Symbols, users: list[Compilation]
    ) -> ObjectDefinition:
        built = ObjectDefinition(symbol=demangle(raw), file=compilation.file, output=compilation.output)
        own_links = [link for link in self._links if compilation.output in link.inputs]
        if own_links:
            carriers = {compilation.output, *(output for link in own_links for output in link.outputs)}
            needing = [link for link in self._links if any(user.output in link.inputs for user in users)]
            final = [link for link in needing if not link.outputs[0].endswith((".a", ".lib"))]
            built.linked_into = own_links[0].outputs[0]
            built.left_out_of = [link.outputs[0] for link in final if link.inputs.isdisjoint(carriers)]
            if own_links[0].is_shared and any(link not in own_links for link in needing):
                built.hidden_by = self._hidden_by(raw, symbols, built.linked_into)
        return built

    def _hidden_by(self, raw: str, symbols: Symbols, library: str) -> Literal["dllexport", "visibility"] | None:
        """The library decides if it was linked: a .def file or a version script can overrule the object."""
        linked = _final_symbols(self._build_dir / library)
        if (raw in linked.defined) if linked else symbols.defined[raw].exported:
            return None
        return "dllexport" if symbols.format == "coff" else "visibility"

    @functools.cached_property
    def _links(self) -> list[_Link]:
        return [
            _Link(_paths(outputs), "SHARED" in kind or "MODULE" in kind, set(_paths(inputs.partition("||")[0])))
            for outputs, kind, inputs in _LINK.findall(text_of(self._build_dir / "build.ninja"))
        ]


def _paths(text: str) -> list[str]:
    words = re.findall(r"(?:\$.|[^\s$])+", text)
    return [re.sub(r"\$(.)", r"\1", word).replace("\\", "/") for word in words if word != "|"]


def _final_symbols(path: Path) -> Symbols | None:
    try:
        symbols = read_symbols(path)
    except BadInput:  # the build did not finish this file
        return None
    return None if symbols.lto else symbols


def _named(symbols: dict[str, Symbol], name: list[str]) -> Iterator[str]:
    """Includes the name's overloads, and other instances of its template."""
    word = next((part for part in reversed(name) if part.isidentifier()), "")
    return (raw for raw in symbols if word in raw and scopes(raw) == name)
