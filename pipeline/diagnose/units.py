"""The units of a log, with their outcomes. A pasted log may begin or end in the middle of one."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pipeline.diagnose.markers import Outcome, UnitMark

TEST_UNITS = ("report", "test", "test-file")  # innermost first


@dataclass(eq=False)
class Unit:
    type: str
    name: str
    first: int
    last: int
    outcome: Outcome = "unknown"
    has_start: bool = True
    has_end: bool = True


class Units:
    def __init__(self, marks: Sequence[UnitMark], last_line: int) -> None:
        by_type: dict[str, list[UnitMark]] = defaultdict(list)
        for mark in marks:
            by_type[mark.marker.unit].append(mark)
        self._units = {name: list(_units(some, last_line)) for name, some in by_type.items()}
        # Lines that show a build or its tests going on.
        self.progress = [mark.line for mark in marks if mark.marker.frequent and mark.marker.event != "start"]

    def of(self, *types: str) -> list[Unit]:
        return [unit for name in types for unit in self._units.get(name, ())]

    def at(self, line: int, *types: str) -> list[Unit]:
        """The units around `line`, of these types or of all. Units of one type never overlap."""
        found = []
        for units in (self._units.get(name, []) for name in types or self._units):
            index = bisect_right(units, line, key=lambda unit: unit.first)
            if index and line <= units[index - 1].last:
                found.append(units[index - 1])
        return found

    def failed_at(self, line: int, *types: str) -> Unit | None:
        return next((unit for unit in self.at(line, *types) if unit.outcome == "failed"), None)


def _units(marks: Sequence[UnitMark], last_line: int) -> Iterator[Unit]:
    """`marks` are of one type."""
    unit: Unit | None = None
    previous = 0
    for line, marker, name in marks:
        if marker.event == "close" and unit is None and marker.outcome != "unknown":
            unit = Unit(marker.unit, name, previous + 1, line, has_start=False)
        if unit is not None:
            unit.last = line if marker.event == "close" else line - 1
            if marker.event == "close" and marker.outcome != "unknown":
                unit.outcome = marker.outcome
            yield unit
        unit = Unit(marker.unit, name, line, line, marker.outcome) if marker.event == "start" else None
        if marker.event == "whole":
            yield Unit(marker.unit, name, line, line, marker.outcome)
        previous = line
    if unit is not None:
        unit.last, unit.has_end = last_line, False
        yield unit
