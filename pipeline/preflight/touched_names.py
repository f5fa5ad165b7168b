"""Orders stale objects so that those that use a name which the change touched come first. Only speed depends on it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from pipeline.inventory.ninja import Edge
from pipeline.inventory.stale import Stale
from pipeline.inventory.tree import SOURCES
from pipeline.preflight.source_index import SourceIndex, joined_lines, without_comments

_WORD = re.compile(r"[A-Za-z_]\w*")
_DECLARED = re.compile(r"\b(?:define|class|struct|union|enum|using)\s+(?:[A-Z_]+_API\s+)?(\w+)|(\w+)\s*\(")
_KEYWORD = re.compile(r"if|for|while|switch|return|sizeof|defined|decltype|static_assert|__attribute__")
_DECLARED_WEIGHT = 10  # a function's name says more than its parameters' names
_WRAPPER_DEPTH = 2  # a user may reach a function through another header's inline function or macro
_MOST_WRAPPING_HEADERS = 200
_MOST_LINES_UP = 200


def by_touched_names(
    index: SourceIndex, stale: Sequence[Stale], old_headers: Iterable[tuple[str, bytes]]
) -> list[Edge]:
    """An object's rank is the size of the smallest group that it is in: those with one cause, or with one name."""
    edges = [one.edge for one in stale]
    index.load(edges)
    weights = _touched(index, old_headers)
    holding = dict(index.holding({name.encode() for name in weights}))
    holders = Counter(word for words in holding.values() for word in words)
    # A word in more files than there are objects, such as `int`, tells none apart.
    share = {word: weights[word.decode()] / count for word, count in holders.items() if count <= len(edges)}
    shares = {file: found for file, words in holding.items() if (found := [share[w] for w in words & share.keys()])}
    best, total = ({file: combine(parts) for file, parts in shares.items()} for combine in (max, sum))
    readers = Counter(file for _, files in index.read_by(edges, shares) for file in files)
    rank = {}
    for one, (edge, files) in zip(stale, index.read_by(edges, shares), strict=True):
        group = min([one.rarity, *(readers[file] / best[file] for file in files)])
        rank[edge] = group, -round(sum(total[file] / readers[file] for file in files), 9)
    return sorted(edges, key=rank.__getitem__)


def _touched(index: SourceIndex, old_headers: Iterable[tuple[str, bytes]]) -> Mapping[str, float]:
    """The words of changed lines, the names declared around them, and the wrappers of those names."""
    weights: dict[str, float] = defaultdict(lambda: 1)
    declared = set[str]()
    for name, old in old_headers:
        index.check_time()
        sides = _lines(joined_lines(old)), _lines(index.text(name))
        counts = [Counter(map(str.strip, lines)) for lines in sides]
        for lines, own, other in zip(sides, counts, reversed(counts), strict=True):
            for number in (n for n, line in enumerate(lines) if own[line.strip()] > other[line.strip()]):
                weights |= dict.fromkeys(_WORD.findall(lines[number]), 1)
                declared.update(_declared_around(lines, number))
    new = declared
    for _ in range(_WRAPPER_DEPTH):
        new = set(_wrappers(index, new)) - declared
        weights |= dict.fromkeys(new, _DECLARED_WEIGHT / 2)
    return weights | dict.fromkeys(declared, _DECLARED_WEIGHT)


def _wrappers(index: SourceIndex, names: set[str]) -> Iterator[str]:
    """The rarest names go first, since a common one has too many wrappers to tell objects apart."""
    holding = index.holding({name.encode() for name in names}) if names else ()
    headers = {file: words for file, words in holding if not file.endswith(SOURCES)}
    holders = Counter(word for words in headers.values() for word in words)
    rare = {word.decode() for word, count in holders.items() if count <= _MOST_WRAPPING_HEADERS}
    for file in sorted(headers, key=lambda file: min(map(holders.__getitem__, headers[file])))[:_MOST_WRAPPING_HEADERS]:
        index.check_time()
        lines = _lines(index.text(file))
        for number in (n for n, line in enumerate(lines) if not rare.isdisjoint(_WORD.findall(line))):
            yield from _declared_around(lines, number)


def _lines(text: bytes) -> list[str]:
    return [line for line in without_comments(text).splitlines() if line.strip()]


def _declared_around(lines: Sequence[str], number: int) -> Iterator[str]:
    """The first name that this line declares or calls, and that of each less indented line above it."""
    limit = None
    for line in reversed(lines[max(0, number - _MOST_LINES_UP) : number + 1]):
        indent = len(line) - len(line.lstrip())
        if limit is None or (indent < limit and not line.lstrip().startswith(("#", "{", ")", "public", "pr"))):
            limit = indent
            names = (name for name in map("".join, _DECLARED.findall(line)) if not _KEYWORD.fullmatch(name))
            yield from islice(names, 1)
