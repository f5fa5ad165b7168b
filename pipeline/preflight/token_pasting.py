"""Whether macros could put a name together with `##`. Every definition of a macro counts, under any condition."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache

from pipeline.inventory.ninja import closure
from pipeline.preflight.source_index import Macro

_WORD = re.compile(r"\w+")
_OPTION = re.compile(r"""(?<![^\s"'])[-/]D\s*(\w+)(?:\(([^)]*)\))?=(\S+)""")
_CALL = re.compile(r"\b(\w+)\s*\(")
_PIECE = re.compile(r"(?:^|(?<=[(,]))\s*(\w+)\s*(?=[,)]|/[/*]|$)|##\s*(\w+)|\b(\w+)\s*(?=##)")
_PASTE = re.compile(r"##(?!\s*__VA_ARGS__)|\w\s*##")
_FROM_A_LIBRARY = re.compile(r"(CAT|CONCATENATE|PASTE|JOIN|GLUE)\d*$")  # such as BOOST_PP_CAT
_LONGEST_CALL = 4000


class Macros:
    def __init__(self, in_files: Collection[Macro], commands: Iterable[str]) -> None:
        self.count = len(in_files)
        found = {tuple(part.decode(errors="replace") for part in macro) for macro in in_files}
        found.update(one for command in commands for one in _OPTION.findall(command))
        self._names = {name for name, _, _ in found}
        self._users: dict[str, list[tuple[str, str]]] = defaultdict(list)  # by word: the macros with it, and bodies
        pasting = set()
        for name, parameters, body in found:
            for word in set(_WORD.findall(body)).difference(_WORD.findall(parameters)):
                self._users[word].append((name, body))
            if "##" in body and _PASTE.search(body):
                pasting.add(name)
        self._pasting = self._with_users(pasting.union(filter(_FROM_A_LIBRARY.search, self._users)))

    def paste_search(self, word: str) -> "PasteSearch":
        parts = {word[start:stop] for start in range(len(word)) for stop in range(start + 1, len(word) + 1)}
        brings = defaultdict(set)
        for part in parts - {word}:
            for name in self._with_users(name for name, body in self._users.get(part, ()) if part in _pieces(body)):
                brings[name].add(part)
        return PasteSearch(word, parts, brings, self._names, self._pasting)

    def _with_users(self, names: Iterable[str]) -> set[str]:
        return set(closure(names, lambda name: (user for user, _ in self._users.get(name, ()))))


class PasteSearch:
    """Finds code that could paste one word. `brings` has the pieces that each macro holds or reaches."""

    def __init__(
        self, word: str, parts: set[str], brings: Mapping[str, set[str]], macros: set[str], pasting: set[str]
    ) -> None:
        self._word, self._parts, self._brings, self._macros, self._pasting = word, parts, brings, macros, pasting
        self.vocabulary = {name.encode() for name in (*parts, *brings)}  # the words that can add a piece
        self._spells = cache(self._can_form)

    def has_pieces(self, words: Iterable[bytes]) -> bool:
        """A quick test of a whole file, by its words."""
        names = [word.decode() for word in words]
        return self._spells(frozenset(names).union(*(self._brings.get(name, ()) for name in names)) & self._parts)

    def could_spell(self, code: str) -> bool:
        """Whether one use of a macro in `code` has all the pieces, in its arguments or the macros that it reaches."""
        for call in _CALL.finditer(code):
            if call[1] in self._macros or _FROM_A_LIBRARY.search(call[1]):
                text = code[call.start() : after_brackets(code, call.end() - 1) or call.end() + _LONGEST_CALL]
                names = set(_WORD.findall(text))
                if not self._pasting.isdisjoint(names) or any(map(_FROM_A_LIBRARY.search, names)):
                    pieces = _pieces(text).union(*(self._brings.get(name, ()) for name in names))
                    if self._spells(frozenset(pieces & self._parts)):
                        return True
        return False

    def _can_form(self, pieces: frozenset[str]) -> bool:
        word, ends = self._word, {0}
        for start in range(len(word)):
            if start in ends:  # the word whole is a mention, not a paste
                ends.update(start + len(piece) for piece in pieces if piece != word and word.startswith(piece, start))
        return len(word) in ends


def after_brackets(code: str, start: int) -> int | None:
    """The place after the bracket that closes the one at `start`, if it is near."""
    depth = 0
    for bracket in re.compile(r"[()]").finditer(code, start, start + _LONGEST_CALL):
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            return bracket.end()
    return None


def _pieces(text: str) -> set[str]:
    """The words beside a `##`, and those that are a whole argument or a whole macro."""
    return set(map("".join, _PIECE.findall(text)))
