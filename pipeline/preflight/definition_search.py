"""Which objects could define a name, going by the text of the sources. Any doubt counts as a yes."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

import re2

from pipeline.inventory.ninja import Edge
from pipeline.inventory.tree import SOURCES, BuildTree, base_name
from pipeline.preflight.token_pasting import Macros, after_brackets
from pipeline.record.inventory import Inventory

_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".h++", ".cuh")
_CODE = (*SOURCES, *_HEADERS, ".inc", ".inl", ".ipp", ".tpp", ".tcc", ".txx", ".def", ".gen", ".in")
_COMMENT_OR_LITERAL = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')|//[^\n]*|/\*.*?\*/""", re.DOTALL)
_AFTER_PARAMETERS = re.compile(r"(\s|const\b|noexcept\b|override\b)*;")
_INCLUDED = re.compile(rb'#[ \t]*(?:include[ \t]*|define[ \t]+\w+[ \t]+)["<]([^">\n]+)')
_COMPUTED_INCLUDE = r"#\s*include\s+\w+\s*\("
_EXTERN = re.compile(r"\bextern\b[^;{}=()]*$")


class Mentions:
    def __init__(self, tree: BuildTree, inventory: Inventory) -> None:
        self._tree, self._inventory = tree, inventory
        self._reach: dict[str, set[str]] = {}

    def could_define(self, word: str, edges: Iterable[Edge]) -> list[Edge]:
        if not word.isidentifier():  # an operator, say
            return list(edges)
        if word not in self._reach:
            self._reach[word] = self._with_includers(set(self._defining(word)))
        files = self._reach[word]
        named = re.compile("|".join(rf"\b{re.escape(text)}\b" for text in {word, *map(base_name, files)}), re.I)
        return [edge for edge in edges if not files.isdisjoint(self._inputs(edge)) or self._in_options(named, edge)]

    @staticmethod
    def _in_options(named: re.Pattern[str], edge: Edge) -> bool:
        options = re.findall(r"(?<!\S)(?:[-/]D|[-/]FI|-include\s*|-imacros\s*)(\S+)", edge.command)
        return any(map(named.search, options))

    def _inputs(self, edge: Edge) -> Iterator[str]:
        yield from (self._tree.name(path) for part in self._tree.compiles_of(edge) for path in part.inputs)
        if entry := self._inventory.objects.get(self._tree.name(edge.output)):
            yield from map(self._inventory.names.__getitem__, entry.inputs)

    @cached_property
    def _texts(self) -> dict[str, bytes]:
        known = self._inventory.digests
        names = (name for name in self._tree.files if name.endswith(_CODE) or name in known)
        texts = new = {name: self._tree.read(name) or b"" for name in names}
        while new:  # and whatever those include, whatever its suffix
            paths = {path for data in new.values() for path in _INCLUDED.findall(data)}
            included = {base_name(path.decode(errors="replace")) for path in paths}
            more = (name for name in self._tree.files if name not in texts and base_name(name) in included)
            new = {name: self._tree.read(name) or b"" for name in more}
            texts |= new
        return texts

    @cached_property
    def _macros(self) -> Macros:
        texts = (_joined(data) for data in self._texts.values() if b"define" in data)
        return Macros(texts, (edge.command for edge in self._tree.graph.objects.values()))

    def _holding(self, pattern: str) -> Iterator[tuple[str, str]]:
        """The files that match, without their comments."""
        wanted = re2.compile(pattern.encode())
        for name, data in self._texts.items():
            if wanted.search(data):
                code = _COMMENT_OR_LITERAL.sub(lambda match: match[1] or " ", _joined(data))
                if wanted.search(code.encode()):
                    yield name, code

    def _defining(self, word: str) -> Iterator[str]:
        yield from (name for name, _ in self._holding(_pasted(word)))
        yield from (name for name, data in self._texts.items() if self._macros.could_spell(word, _joined(data)))
        codes = dict(self._holding(rf"\b{word}\b"))
        is_variable = any(re.search(rf"\bextern\b[^;{{}}()]*\b{word}\s*;", code) for code in codes.values())
        for name, code in codes.items():
            if not all(_only_names_it(code, match, is_variable) for match in re.finditer(rf"\b{word}\b", code)):
                yield name

    def _with_includers(self, files: set[str]) -> set[str]:
        """Whatever the conditions around an #include, since a changed header may have changed those."""
        files |= {name for name, _ in self._holding(_COMPUTED_INCLUDE)} if files else set()
        new: Collection[str] = set(files)
        while new:
            names = "|".join(re2.escape(base_name(name)) for name in new)
            new = {name for name, _ in self._holding(rf'(?i)["</\\(]({names})[">)]')} - files
            files.update(new)
        return files


def _joined(data: bytes) -> str:
    return re.sub(r"\\\r?\n", "", data.decode(errors="replace"))


def _pasted(word: str) -> str:
    """Matches where a macro could put the word together from two pieces, wherever the other comes from."""
    ways = []
    for start, end in ((word[:at], word[at:]) for at in range(1, len(word))):
        ways.append(rf"\b{start}\s*,\s*{end}\b")
        ways += [rf"\b{start}\s*##"] if len(start) > 1 else []
        ways += [rf"##\s*{end}\b"] if len(end) > 1 else []
        ways += [rf"\(\s*{start}\s*,"] if start.endswith("_") and len(start) > 1 else []
        ways += [rf",\s*{end}\s*\)"] if end.startswith("_") and len(end) > 1 else []
    return "|".join(ways) or rf"\b{word}\s*##"


def _only_names_it(code: str, match: re.Match[str], is_variable: bool) -> bool:
    """A prototype, a call that is a whole statement, an `extern` variable, or the name of a header."""
    line = code[code.rfind("\n", 0, match.start()) + 1 : match.start()].lstrip()
    if line.startswith("#"):
        return line[1:].lstrip().startswith("include")
    rest = code[match.end() : match.end() + 4000].lstrip()
    if not rest.startswith("("):
        return rest.startswith(";") and bool(_EXTERN.search(line))
    end = after_brackets(rest, 0)  # `int limit(5);` defines a variable
    return not is_variable and end is not None and bool(_AFTER_PARAMETERS.match(rest, end))
