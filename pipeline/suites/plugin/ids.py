"""One identity for a test, `dotted.module.Class::name`, and the patterns that select it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

# Runners disagree on whether paths start above or below the tests' folder.
_ROOT = re.compile(r"^\.*(?:(?:tests?|__main__)\.)?")
_FROM_THE_TOP = re.compile(r"\s*(?:\.[\\/])?tests?[\\/]")
_KEYWORD_TOKEN = re.compile(r"[()]|[^\s()]+")
_OPERATORS = ("(", ")", "and", "or", "not")


def dotted(path: str) -> str:
    """A file's path or a class name, as the first half of an id."""
    return _ROOT.sub("", re.sub(r"[\\/]+", ".", path.removesuffix(".py")))


def from_node_id(node_id: str) -> str:
    """Takes pytest's spelling, and leaves an id as it is."""
    address, bracket, parameters = node_id.strip().partition("[")
    path, *names = address.split("::")
    group = ".".join([dotted(path), *names[:-1]])
    return "::".join([group, *names[-1:]]) + bracket + parameters


def module_of(test: str) -> str:
    """The test's file, as a dotted name. Classes are told from modules by their capital letter."""
    group = test.partition("::")[0]
    return re.sub(r"(?:\._?[A-Z][^.]*)+$", "", group)


def without_leading_folders(test: str) -> Iterator[str]:
    """The ids that it would have if its runner had started further down."""
    for _ in range(module_of(test).count(".")):
        test = test.partition(".")[2]
        yield test


def _glob(pattern: str) -> str:
    """Only `*` is special: brackets and question marks occur in tests' parameters."""
    return ".*".join(map(re.escape, re.split(r"\*+", pattern)))


def keyword_test(expression: str) -> Callable[[str], bool]:
    """Compiles an expression of pytest's `-k` into a test of an id in lower case."""
    tokens = _KEYWORD_TOKEN.findall(expression)
    source = " ".join(token if token in _OPERATORS else f"({token.lower()!r} in test)" for token in tokens)
    shape = "".join(token[0] if token in _OPERATORS else "w" for token in tokens)
    try:
        if re.search(r"[w)][w(]|\(\)", shape):  # Python would read a call or a tuple
            raise SyntaxError
        return eval(f"lambda test: {source}")  # type: ignore[no-any-return]  # each name is a quoted string
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"'{expression}' is neither a name nor names joined by 'and', 'or' and 'not'") from None


class Patterns:
    """Finds the patterns that select a test. Plain ids and names take about constant time, however many there are.

    A pattern is an id, which may leave out leading modules and trailing parameters; or a test's name alone; or a
    whole file or class. A path that starts with the tests' folder leaves nothing out: PyTorch has both
    test/test_utils.py and test/dynamo/test_utils.py. After `~` comes an expression of pytest's `-k`.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        self._by_name: dict[str, list[tuple[str, re.Pattern[str]]]] = {}
        self._globs: list[tuple[str, re.Pattern[str]]] = []
        self._groups: dict[str, list[tuple[str, bool]]] = {}
        self._keywords: list[tuple[str, Callable[[str], bool]]] = []
        for pattern in dict.fromkeys(patterns):
            self._add(pattern)

    def _add(self, pattern: str) -> None:
        if pattern.startswith("~"):
            with suppress(ValueError):  # like any other pattern that is misspelt, it then selects nothing
                self._keywords.append((pattern, keyword_test(pattern[1:])))
            return
        normal, anchored = from_node_id(pattern), bool(_FROM_THE_TOP.match(pattern))
        group, separator, name = normal.partition("::")
        if not separator:
            group, name = "*", normal
        whole = _glob(f"{group}::{name}")
        if "*" not in normal:
            self._groups.setdefault(normal.replace("::", "."), []).append((pattern, anchored))
        elif not separator:
            whole += f"|{_glob(normal)}"
        leading = r"(?:(?:[^:]*\.)?tests?\.)?" if anchored else r"(?:[^:]*\.)?"
        compiled = re.compile(rf"{leading}(?:{whole})(?:\[.*)?", re.DOTALL)
        candidates = self._globs if "*" in name else self._by_name.setdefault(name.partition("[")[0], [])
        candidates.append((pattern, compiled))

    def selecting(self, test: str) -> list[str]:
        group, _, name = test.partition("::")
        candidates = self._by_name.get(name.partition("[")[0], []) + self._globs
        found = [pattern for pattern, compiled in candidates if compiled.fullmatch(test)]
        if self._keywords and name:  # `-k` does not hide a file that failed to load
            lowered = test.lower()
            found += [pattern for pattern, matches in self._keywords if matches(lowered)]
        if self._groups:
            parts = group.split(".")
            spans = [(i, ".".join(parts[i:j])) for i in range(len(parts)) for j in range(i + 1, len(parts) + 1)]
            spans.append((0, dotted(f"{group}.{name}")))  # as gtest and unittest spell a test
            for start, span in spans:
                at_top = start == 0 or parts[start - 1] in ("test", "tests")
                found += [pattern for pattern, anchored in self._groups.get(span, ()) if at_top or not anchored]
        return list(dict.fromkeys(found))
