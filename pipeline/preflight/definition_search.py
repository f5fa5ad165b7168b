"""Which objects could define a name, going by the text of the sources. Any doubt counts as a yes."""

import re
from collections.abc import Iterable, Iterator, Sequence

import re2

from pipeline.inventory.ninja import Edge, NinjaGraph
from pipeline.preflight.source_index import OutOfTime, SourceIndex, without_comments
from pipeline.preflight.token_pasting import Macros, after_brackets

_AFTER_PARAMETERS = re.compile(r"(\s|const\b|noexcept\b|override\b)*;")
_EXTERN = re.compile(r"\bextern\b[^;{}=()]*$")
_DEFINITION_OPTION = re.compile(r"""(?<![^\s"'])[-/]D\s*(\S+)""")


class DefinitionSearch:
    def __init__(self, index: SourceIndex, graph: NinjaGraph) -> None:
        self._index, self._graph = index, graph
        self._macros: Macros | None = None
        self._suspects: dict[str, set[str]] = {}  # by word: the files that could define it, or include one that could

    def could_define(self, word: str, edges: Sequence[Edge], users: Iterable[Edge]) -> list[Edge]:
        """Those of `edges` that could. The files of the name's `users` show whether it is a variable."""
        if not (word.isidentifier() and word.isascii()):  # an operator, say
            return list(edges)
        try:
            files = self._files(word, [*edges, *users])
        except OutOfTime:
            return list(edges)
        return [edge for edge, read in self._index.read_by(edges, files) if read or _in_options(word, edge.command)]

    def _files(self, word: str, edges: Sequence[Edge]) -> set[str]:
        index = self._index
        if index.load(edges) or self._macros is None or self._macros.count != len(index.macros):
            self._macros = Macros(index.macros, (edge.command for edge in self._graph.objects.values()))
            self._suspects.clear()
        if word not in self._suspects:
            files = {*self._defining(word, self._macros), *index.with_computed_includes()}
            self._suspects[word] = index.with_includers(files)
        return self._suspects[word]

    def _defining(self, word: str, macros: Macros) -> Iterator[str]:
        """Only files with the word, or with pieces of it, are read again."""
        index, pasting, pasted = self._index, macros.paste_search(word), re2.compile(_pasted(word).encode())
        ends = {part.encode() for at in range(2, len(word)) for part in (word[:at], word[-at:])} | {word[0].encode()}
        codes = {}
        for name, words in index.holding(pasting.vocabulary):
            may_spell, has_word = pasting.has_pieces(words), word.encode() in words
            if not (may_spell or has_word or not ends.isdisjoint(words)):
                continue
            text = index.text(name)
            is_pasted = pasted.search(text) and pasted.search(without_comments(text).encode())
            if is_pasted or (may_spell and pasting.could_spell(text.decode(errors="replace"))):
                yield name
            elif has_word:
                codes[name] = without_comments(text)
        is_variable = any(re.search(rf"\bextern\b[^;{{}}()]*\b{word}\s*;", code) for code in codes.values())
        for name, code in codes.items():
            if not all(_only_names_it(code, match, is_variable) for match in re.finditer(rf"\b{word}\b", code)):
                yield name


def _in_options(word: str, command: str) -> bool:
    return word in command and any(re.search(rf"\b{word}\b", one) for one in _DEFINITION_OPTION.findall(command))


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
