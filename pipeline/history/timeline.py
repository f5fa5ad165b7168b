"""One cell's runs in order, with what changed between any two of them."""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

import msgspec

from pipeline.history.series import UNKNOWN, summarize, with_absence
from pipeline.history.vectors import STATES, nonzero, read_vectors, union
from pipeline.record.comparison import InputChange
from pipeline.record.inputs import Inputs, input_differences

_NOT_PASS = bytes(0 if byte in b"\0p" else 1 for byte in range(256))
_ANY_RESULT = bytes([0, *[255] * 255])


@dataclass(frozen=True)
class CellRun:
    id: int
    name: str
    arguments: str
    verdict: str
    complete: bool
    pins: str | None
    counts: str


@dataclass(frozen=True)
class ComponentBuild:
    status: str
    repository: str | None
    commit: str | None
    inputs: str


@dataclass(frozen=True)
class Occurrences:
    """A finding, and in `series` the runs that had it (f), were free of it (p), or could not show it."""

    id: str
    kind: str
    rule: str
    message: str
    series: str


class Timeline:
    def __init__(self, db: sqlite3.Connection, cell: int, name: str, before: int | None = None) -> None:
        """With `before`, the id of a run, it ends just before that run."""
        self.db, self.cell, self.name = db, cell, name or None
        rows = db.execute(
            """SELECT id, name, arguments, cell_runs.verdict, complete, pins, counts
               FROM cell_runs JOIN runs ON id = run
               WHERE cell = :cell
                 AND (:before IS NULL OR (started, name) < (SELECT started, name FROM runs WHERE id = :before))
               ORDER BY started, name""",
            {"cell": cell, "before": before},
        )
        self.runs = [CellRun(*row) for row in rows]
        self.run_ids = [run.id for run in self.runs]
        self._complete = [run.complete for run in self.runs]
        # Thousands of tests share a series, and so the two runs to compare.
        self.summary = cache(partial(summarize, pins=[run.pins for run in self.runs]))
        self.changes = cache(self._changes)

    @cached_property
    def states(self) -> list[bytes]:
        return read_vectors(self.db, self.cell, STATES, self.run_ids)

    def unsteady(self) -> list[int]:
        """The ids of the tests that did anything but pass, or that are gone by the last complete run."""
        last = max((index for index, whole in enumerate(self._complete) if whole), default=0)
        ever, lately = union(self.states), union(self.states[last:])
        # Each other letter has a bit that "p" lacks, so the union is "p" only for a test that always passed.
        gone = int.from_bytes(ever, "little") & ~int.from_bytes(lately.translate(_ANY_RESULT), "little")
        return nonzero(gone | int.from_bytes(ever.translate(_NOT_PASS), "little"))

    def series(self, tests: Iterable[int]) -> Iterator[tuple[int, str]]:
        """Leaves out tests that this cell has no result for."""
        width = len(self.states[0]) if self.states else 0
        table = b"".join(self.states)
        for test in tests:
            series = table[test::width].decode("ascii") if test < width else ""
            if series.strip(UNKNOWN):
                yield test, with_absence(series, self._complete) if series[-1] == UNKNOWN else series

    def reasons(self, first: int, last: int) -> dict[int, str]:
        """Of the tests in this range of ids."""
        query = "SELECT test, reason FROM reasons WHERE cell = ? AND test BETWEEN ? AND ?"
        return dict(self.db.execute(query, (self.cell, first, last)))

    @cached_property
    def builds(self) -> list[dict[str, ComponentBuild]]:
        """For each run, by component."""
        found: dict[int, dict[str, ComponentBuild]] = {}
        query = "SELECT run, component, status, repository, commit_id, inputs FROM builds WHERE cell = ?"
        for run, component, *build in self.db.execute(query, (self.cell,)):
            found.setdefault(run, {})[component] = ComponentBuild(*build)
        return [found.get(run, {}) for run in self.run_ids]

    def findings(self) -> Iterator[Occurrences]:
        """Only a build that passed shows that a finding is gone: another failure may have stopped it sooner."""
        order = {run: index for index, run in enumerate(self.run_ids)}
        seen: dict[str, dict[int, tuple[str, str, str | None, str]]] = {}
        query = "SELECT run, finding, kind, rule, component, message FROM findings WHERE cell = ? ORDER BY finding"
        for run, finding, kind, rule, component, message in self.db.execute(query, (self.cell,)):
            if run in order:
                seen.setdefault(finding, {})[order[run]] = kind, rule, component, message
        # A run lists only so many failed tests as findings, so one that lists "more" does not show that any is gone.
        cut = {index for places in seen.values() for index, found in places.items() if found[1] == "more-tests-failed"}
        tested = [(run.complete or run.verdict == "passed") and n not in cut for n, run in enumerate(self.runs)]
        for finding, places in seen.items():
            kind, rule, component, message = places[max(places)]
            clear = tested if kind == "test" else [_passed(builds, component) for builds in self.builds]
            series = "".join("f" if index in places else "p" if free else UNKNOWN for index, free in enumerate(clear))
            yield Occurrences(finding, kind, rule, message, series)

    def _changes(self, before: int, after: int) -> tuple[list[InputChange], list[list[str]]]:
        """The inputs that differ between two runs, and a `bisect` command for each component whose commit moved."""
        changes, commands = [], []
        for component, now in self.builds[after].items():
            if was := self.builds[before].get(component):
                sides = (msgspec.json.decode(build.inputs, type=Inputs) for build in (was, now))
                changes += [
                    InputChange(component=component, what=what, before=old, after=new)
                    for what, old, new in input_differences(*sides)
                ]
                if was.commit and now.commit and was.commit != now.commit:
                    commands.append(self._bisect(self.runs[after], component, was.commit, now))
        return changes, commands

    def _bisect(self, run: CellRun, component: str, good: str, bad: ComponentBuild) -> list[str]:
        """It keeps the run's own arguments, so that the other components are built as they were."""
        words, kept = iter(msgspec.json.decode(run.arguments, type=list[str])), []
        for word in words:
            value = next(words, "") if word.startswith("--") else None
            if word == "--from":
                kept.append(f"{value}/inputs/matrix.yaml")
            elif value is None:
                kept.append(word)
            elif not (word == "--source" and value.partition("=")[0].strip() == component):
                kept += [word, value]
        matrix = [kept.pop(0)] if kept and not kept[0].startswith("--") else []
        moving = ["--source", f"{component}={bad.repository}", "--good", good, "--bad", str(bad.commit)]
        return ["rocm-pipeline", "bisect", *matrix, "--cell", str(self.name), *moving, *kept]


def axes_text(axes: dict[str, str]) -> str:
    return msgspec.json.encode(axes, order="sorted").decode()


def _passed(builds: dict[str, ComponentBuild], component: str | None) -> bool:
    relevant = [build for name, build in builds.items() if component in (name, None)]
    return bool(relevant) and all(build.status == "passed" for build in relevant)
