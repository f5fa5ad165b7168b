"""A rule that recognises a line of a log."""

import functools
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import re2

Role = Literal["cause", "symptom", "wrapper", "suspect", "hint", "success", "ignore"]
Captures = dict[str, str]


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """docs/diagnose.md describes each field."""

    name: str
    text: tuple[str, ...] = ()
    kind: str = "unclassified"
    role: Role = "cause"
    summary: str = ""
    any_case: bool = False
    match: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    earlier: tuple[str, ...] = ()
    continues: tuple[str, ...] = ()
    later: tuple[str, ...] = ()
    explains: tuple[str, ...] = ()
    recoverable: bool = False

    def captures(self, line: str) -> Captures | None:
        """None unless the rule holds for `line`, which has one of its phrases."""
        found = search(self.match, line) if self.match else {}
        return None if found is None or search(self.unless, line) is not None else found

    def holds(self, line: str) -> bool:
        """Like `captures`, but also checks that the line has one of the phrases."""
        spelled = str.lower if self.any_case else str
        has_phrase = not self.text or any(spelled(phrase) in spelled(line) for phrase in self.text)
        return has_phrase and self.captures(line) is not None


def search(patterns: Sequence[str], line: str) -> Captures | None:
    """The named groups of the first pattern that matches."""
    for pattern in patterns:
        if found := compiled(pattern).search(line.encode()):
            return {name: found[index].decode(errors="replace") for name, index in _groups(pattern) if found[index]}
    return None


@functools.cache
def compiled(pattern: str) -> Any:
    """RE2 takes linear time, whatever the pattern and the line."""
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern.encode(), options)


@functools.cache
def _groups(pattern: str) -> list[tuple[str, int]]:
    return [(name.decode(), index) for name, index in compiled(pattern).groupindex.items()]
