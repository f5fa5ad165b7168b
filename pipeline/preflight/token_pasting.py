"""Whether macros could put a name together with `##`. Every definition of a macro counts, under any condition."""

import re
from collections import defaultdict
from collections.abc import Iterable

_DEFINE = re.compile(r"#[ \t]*define[ \t]+(\w+)(?:\(([^)\n]*)\))?(.*)")
_OPTION = re.compile(r"""(?<![^\s"'])[-/]D\s*(\w+)(?:\(([^)]*)\))?=(\S+)""")
_CALL = re.compile(r"\b(\w+)\s*\(")
_PIECE = re.compile(r"(?:^|(?<=[(,]))\s*(\w+)\s*(?=[,)]|/[/*]|$)|##\s*(\w+)|\b(\w+)\s*(?=##)")
_PASTE = re.compile(r"##(?!\s*__VA_ARGS__)|\w\s*##")
_FROM_A_LIBRARY = re.compile(r"(CAT|CONCATENATE|PASTE|JOIN|GLUE)\d*$")  # such as BOOST_PP_CAT
_LONGEST_CALL = 4000


class Macros:
    def __init__(self, texts: Iterable[str], commands: Iterable[str]) -> None:
        self._pieces: dict[str, set[str]] = defaultdict(set)
        self._uses: dict[str, set[str]] = defaultdict(set)
        pasting = set()
        found = {one for text in texts for one in _DEFINE.findall(text)}
        for name, parameters, body in found | {one for command in commands for one in _OPTION.findall(command)}:
            own = set(re.findall(r"\w+", parameters))
            self._pieces[name] |= _pieces(body) - own
            self._uses[name] |= set(re.findall(r"\w+", body)) - own
            if "##" in body and _PASTE.search(body):
                pasting.add(name)
        self._pasting = pasting
        self._expansions: dict[str, tuple[bool, set[str]]] = {}

    def could_spell(self, word: str, code: str) -> bool:
        """Whether one use of a macro in `code` has all the pieces, in its arguments or the macros that it reaches."""
        for call in _CALL.finditer(code):
            if call[1] in self._uses or _FROM_A_LIBRARY.search(call[1]):
                text = code[call.start() : after_brackets(code, call.end() - 1) or call.end() + _LONGEST_CALL]
                reached = [self._expansion(name) for name in set(re.findall(r"\w+", text))]
                if any(pastes for pastes, _ in reached) and _spells(word, [_pieces(text), *(p for _, p in reached)]):
                    return True
        return False

    def _expansion(self, name: str) -> tuple[bool, set[str]]:
        """Whether it pastes, and the pieces that it brings."""
        if name not in self._expansions:
            reached, new = {name}, {name}
            while new := {used for one in new for used in self._uses.get(one, ())} - reached:
                reached |= new
            pastes = any(one in self._pasting or _FROM_A_LIBRARY.search(one) for one in reached)
            self._expansions[name] = pastes, {piece for one in reached for piece in self._pieces.get(one, ())}
        return self._expansions[name]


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


def _spells(word: str, groups: list[set[str]]) -> bool:
    ends = {0}
    for start in range(len(word)):
        if start in ends:
            stops = range(start + 1, len(word) + (start > 0))  # the word whole is a mention, not a paste
            ends |= {stop for stop in stops if any(word[start:stop] in pieces for pieces in groups)}
    return len(word) in ends
