"""Most tests plainly pass on both sides of a comparison. They are kept as text, a class at a time, and only counted.

An id and a dictionary entry for each would take more time than reading the reports does, and most of the memory.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, filterfalse

from pipeline.record.suites import Result
from pipeline.suites.results import Tests, worse

SEPARATOR = '"'  # no name that was read between quotes has one
PASS = Result("pass")


@dataclass
class SparseReport:
    """One file's results."""

    tests: Tests = field(default_factory=dict)
    passes: dict[str, str] = field(default_factory=dict)  # by the first half of an id, second halves joined
    repeated: set[str] = field(default_factory=set)
    by_pytest: bool = False
    had_unchanged: bool = False

    def add(self, test: str, result: Result) -> Result | None:
        """Returns what the report said of the test before."""
        if earlier := self.tests.get(test):
            self.repeated.add(test)
        self.tests[test] = worse(earlier, result) if earlier else result
        return earlier

    def all_tests(self) -> Tests:
        while self.passes:
            group, names = self.passes.popitem()
            for name in names.split(SEPARATOR):
                self.add(f"{group}::{name}", PASS)
        if self.by_pytest:  # pytest-rerunfailures writes each failed attempt as if it were a pass
            reruns = [test for test in self.repeated if self.tests[test].state == "pass"]
            self.tests.update({test: Result("flaky", "", self.tests[test].seconds) for test in reruns})
        return self.tests


def drop_unchanged(before: Sequence[SparseReport], after: Sequence[SparseReport]) -> int:
    """Removes and counts the tests that appear exactly once on each side, as a pass."""
    not_plain_passes: dict[str, list[str]] = defaultdict(list)
    for test in chain.from_iterable(report.tests for report in (*before, *after)):
        group, _, name = test.partition("::")
        not_plain_passes[group].append(name)
    old, new, dropped = _by_group(before), _by_group(after), 0
    for group in old.keys() & new.keys():
        holders = [*old[group], *new[group]]
        names = [report.passes.pop(group).split(SEPARATOR) for report in holders]
        was, now = names[: len(old[group])], names[len(old[group]) :]
        unchanged = _once(was) & _once(now)
        unchanged.difference_update(not_plain_passes[group])
        dropped += len(unchanged)
        for report, own in zip(holders, names, strict=True):
            rest = list(filterfalse(unchanged.__contains__, own))
            report.had_unchanged |= len(rest) < len(own)
            if rest:
                report.passes[group] = SEPARATOR.join(rest)
    return dropped


def _by_group(reports: Iterable[SparseReport]) -> dict[str, list[SparseReport]]:
    holders = defaultdict(list)
    for report in reports:
        for group in report.passes:
            holders[group].append(report)
    return holders


def _once(lists: Sequence[list[str]]) -> set[str]:
    names = set(chain.from_iterable(lists))
    if len(names) == sum(map(len, lists)):
        return names
    return {name for name, number in Counter(chain.from_iterable(lists)).items() if number == 1}
