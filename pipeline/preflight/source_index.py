"""The words, includes and macros of every file that some objects could reach. Each file is read once."""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from pipeline.inventory.includes import Includes
from pipeline.inventory.ninja import Edge, closure
from pipeline.inventory.tree import BuildTree
from pipeline.record.inventory import Inventory

_ONLY_WORDS = bytes(byte if chr(byte).isalnum() or byte == ord("_") else ord(" ") for byte in range(128)) + b" " * 128
_DEFINE = re.compile(rb"#[ \t]*define[ \t]+(\w+)(?:\(([^)\n]*)\))?(.*)")
_INCLUDES_A_MACRO = re.compile(rb"#[ \t]*include[ \t]+(\w+)([ \t]*\()?")
_COMMENT_OR_LITERAL = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')|//[^\n]*|/\*.*?\*/""", re.DOTALL)
_NOT_CODE = (".gch", ".pch", ".cmake")

Macro = tuple[bytes, bytes, bytes]  # name, parameters, body


class OutOfTime(Exception):
    """The budget ran out during a search."""


class SourceIndex:
    def __init__(self, tree: BuildTree, inventory: Inventory, deadline: float) -> None:
        self._tree, self._inventory, self._deadline = tree, inventory, deadline
        self._includes = Includes(tree)
        self._words: dict[str, bytes] = {}  # each once, between spaces
        self._includers: dict[str, list[str]] = defaultdict(list)
        self._included_macros: list[tuple[str, bytes, bool]] = []  # the file, the macro, whether it has arguments
        self._roots: dict[Edge, set[str]] = {}
        self._numbers: dict[str, int] = {}
        self.macros: set[Macro] = set()

    def check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime

    def load(self, edges: Iterable[Edge]) -> bool:
        """Reads the files that these objects could reach. True if any had not been read before."""
        tree, known, numbers, roots = self._tree, len(self._words), set[int](), {}
        for edge in (edge for edge in edges if edge not in self._roots):
            own = {tree.name(path) for part in tree.compiles_of(edge) for path in part.inputs}
            roots[edge] = own.union(*(files for _, files in self._includes.of_command(edge.command)))
            numbers.update(self._old_inputs(edge))
        self._numbers |= {self._inventory.names[number]: number for number in numbers}
        pending = list(set(self._numbers).union(*roots.values()))
        for name in pending:
            if name not in self._words and not (tree.is_outside(name) or name.endswith(_NOT_CODE)):
                self.check_time()
                pending += self._read(name)
        self._roots |= roots
        return len(self._words) > known

    def _old_inputs(self, edge: Edge) -> list[int]:
        entry = self._inventory.objects.get(self._tree.name(edge.output))
        return entry.inputs if entry else []

    def _read(self, name: str) -> set[str]:
        """Returns the files that it could include."""
        text = self.text(name)
        self._words[name] = b" %b " % b" ".join(set(text.translate(_ONLY_WORDS).split()))
        self.macros.update(_DEFINE.findall(text))
        self._included_macros += ((name, macro, bool(call)) for macro, call in _INCLUDES_A_MACRO.findall(text))
        included = {file for _, files in self._includes.of_file(name, text) for file in files}
        for file in included:
            self._includers[file].append(name)
        return included

    def text(self, name: str) -> bytes:
        return joined_lines(self._tree.read(name) or b"")

    def holding(self, words: set[bytes]) -> Iterator[tuple[str, set[bytes]]]:
        """Each file that has some of these words, in code or in a comment, and those words."""
        for name, own in self._words.items():
            self.check_time()
            if found := words.intersection(own.split()):
                yield name, found

    def with_computed_includes(self) -> set[str]:
        """The files with an `#include` that could name any file."""
        wanted = {macro for _, macro, _ in self._included_macros}
        computed = {name for name, _, body in self.macros if name in wanted and body.strip()[:1] not in (b'"', b"<")}
        return {file for file, macro, has_arguments in self._included_macros if has_arguments or macro in computed}

    def with_includers(self, files: Iterable[str]) -> set[str]:
        """Every #include counts, whatever its condition, since a changed header may have changed that."""
        return set(closure(files, lambda file: self._includers.get(file, ())))

    def read_by(self, edges: Iterable[Edge], files: Collection[str]) -> Iterator[tuple[Edge, set[str]]]:
        """For each object, those of `files` that its command names or that it read in the inventory's build."""
        names, numbers = self._inventory.names, {self._numbers[file] for file in files if file in self._numbers}
        for edge in edges:
            old = numbers.intersection(self._old_inputs(edge)) if numbers else ()
            yield edge, {file for file in self._roots[edge] if file in files}.union(map(names.__getitem__, old))


def joined_lines(text: bytes) -> bytes:
    return text.replace(b"\\\r\n", b"").replace(b"\\\n", b"")


def without_comments(text: bytes) -> str:
    return _COMMENT_OR_LITERAL.sub(lambda match: match[1] or " ", text.decode(errors="replace"))
