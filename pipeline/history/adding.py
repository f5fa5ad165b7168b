"""Adding runs to a history, and pruning old ones. The result does not depend on the order in which runs came."""

import sqlite3
import struct
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import msgspec

from pipeline.history.database import writing
from pipeline.history.entries import CellEntry, RunEntry, workflow_run_name
from pipeline.history.series import STATE_OF, periods
from pipeline.history.timeline import Timeline, axes_text
from pipeline.history.vectors import KERNEL_MEASURES, KERNEL_WIDTH, LETTERS, SECONDS, STATES, time_code, write_vector
from pipeline.record.audit import Kernel
from pipeline.record.inputs import component_inputs
from pipeline.record.run import CellRecord
from pipeline.store.digests import digest

Outcome = Literal["added", "updated", "already-there"]
_CELL_TABLES = ("cell_runs", "builds", "findings", "measures", "vectors", "reasons")
_STATE_BYTES = {state: ord(letter) for state, letter in LETTERS.items()}


def add(path: Path, entries: Iterable[RunEntry]) -> list[tuple[str, Outcome]]:
    """Returns each run's name in the history, and what was done with it. Either all are stored or none is."""
    with writing(path, create=True) as db:
        writer = _Writer(db)
        outcomes = [writer.add(entry) for entry in entries]
        _refresh_periods(db, writer.changed_cells)
    return outcomes


def prune(path: Path, keep: int | None, before: str | None) -> list[str]:
    """Removes the runs that are neither among the last `keep` nor as late as `before`, and returns their names."""
    with writing(path) as db:
        runs = db.execute("SELECT id, name, started FROM runs ORDER BY started DESC, name DESC").fetchall()
        old = [(run, name) for run, name, started in runs[keep:] if before is None or started < before]
        if old:
            db.executemany("DELETE FROM runs WHERE id = ?", [(run,) for run, _ in old])
            _refresh_periods(db, [cell for (cell,) in db.execute("SELECT id FROM cells")])
            db.execute("DELETE FROM cells WHERE id NOT IN (SELECT cell FROM cell_runs)")
    return [name for _, name in reversed(old)]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _refresh_periods(db: sqlite3.Connection, cells: Iterable[int]) -> None:
    """`periods` repeats the packed states as rows, so that SQL can read them."""
    for cell in cells:
        timeline, periods_of = Timeline(db, cell, ""), cache(periods)
        runs = timeline.run_ids
        rows = (
            (cell, test, runs[period.first], runs[period.last], STATE_OF[period.letter], period.results)
            for test, series in timeline.series(timeline.unsteady())
            for period in periods_of(series)
        )
        db.execute("DELETE FROM periods WHERE cell = ?", (cell,))
        db.executemany("INSERT INTO periods VALUES (?, ?, ?, ?, ?, ?)", rows)


class _Writer:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._ids: dict[str, dict[str, int]] = {}
        self.changed_cells: set[int] = set()

    def add(self, entry: RunEntry) -> tuple[str, Outcome]:
        name, run = self._identify(entry)
        if run is None:
            values = (name, entry.started, entry.verdict, entry.digest, _json(entry.arguments))
            run = self._insert("runs", None, *values)
            for cell in entry.cells:
                self._add_cell(self._cell(cell, entry.started), run, cell)
            return name, "added"
        return name, "updated" if self._update(run, entry) else "already-there"

    def _update(self, run: int, entry: RunEntry) -> bool:
        """Adds or replaces cells of a stored run. None is removed, since the entry may be only one job of the run."""
        name, started, verdict, stored = self._one("SELECT name, started, verdict, digest FROM runs WHERE id = ?", run)
        if (stored and stored == entry.digest) or bool(stored) != bool(entry.digest):
            return False
        # `test` has run more of its suites since it was added, or this is a later attempt of a workflow run.
        supersedes = bool(stored) and (started == entry.started or name == workflow_run_name())
        kept = {cell for (cell,) in self._db.execute("SELECT cell FROM cell_runs WHERE run = ?", (run,))}
        changed = False
        for cell in entry.cells:
            cell_id = self._cell(cell, started)
            if supersedes or cell_id not in kept:
                for table in _CELL_TABLES:
                    self._db.execute(f"DELETE FROM {table} WHERE cell = ? AND run = ?", (cell_id, run))
                self._add_cell(cell_id, run, cell)
                kept.discard(cell_id)
                changed = True
        if changed and stored:
            verdicts = {entry.verdict, verdict} if kept else {entry.verdict}
            worst = next(each for each in ("failed", "incomplete", "passed") if each in verdicts)
            self._db.execute("UPDATE runs SET verdict = ?, digest = ? WHERE id = ?", (worst, entry.digest, run))
        return changed

    def _one(self, query: str, *values: object) -> Any:
        return self._db.execute(query, values).fetchone()

    def _insert(self, table: str, *values: object) -> int:
        return self._db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", values).lastrowid or 0

    def _identify(self, entry: RunEntry) -> tuple[str, int | None]:
        """The run's name, and its id if it is stored. Nightly jobs often give every run's folder the same name."""
        if not entry.named and (same := self._one("SELECT name, id FROM runs WHERE digest = ?", entry.digest)):
            return same[0], same[1]
        for name in (entry.name, f"{entry.name}@{entry.started.removesuffix('+00:00')}"):
            found = self._one("SELECT id, started FROM runs WHERE name = ?", name)
            if not found or entry.named or found[1] == entry.started:
                break
        return name, found[0] if found else None

    def _cell(self, cell: CellEntry, started: str) -> int:
        """Runs are matched on axes, and reports on the cell's name. A cell has the name that its newest run gave it."""
        axes = axes_text(cell.record.axes) if cell.record else None
        found = self._one("SELECT id FROM cells WHERE axes = ?", axes) or self._one(
            "SELECT id FROM cells WHERE name = ? AND (axes IS NULL OR ? IS NULL) ORDER BY id DESC", cell.name, axes
        )
        if not found:
            return self._insert("cells", None, cell.name, axes)
        newer = "SELECT 1 FROM cell_runs JOIN runs ON id = run WHERE cell = :id AND started > :started"
        if axes:
            self._db.execute(
                f"UPDATE cells SET axes = :axes, name = iif(EXISTS ({newer}), name, :name) WHERE id = :id",
                {"id": found[0], "axes": axes, "name": cell.name, "started": started},
            )
        return int(found[0])

    def _ids_of(self, table: Literal["tests", "kernels"], names: Iterable[str]) -> list[int]:
        """The id of each name. A new name gets the next one."""
        if table not in self._ids:
            self._ids[table] = dict(self._db.execute(f"SELECT name, id FROM {table}"))
        ids = self._ids[table]
        stored = len(ids)
        found = [ids.setdefault(name, len(ids) + 1) for name in names]
        self._db.executemany(f"INSERT INTO {table} (name, id) VALUES (?, ?)", islice(ids.items(), stored, None))
        return found

    def _add_cell(self, cell_id: int, run: int, cell: CellEntry) -> None:
        self.changed_cells.add(cell_id)
        key, record = (cell_id, run), cell.record
        inputs = {part.name: component_inputs(record, part) for part in record.components} if record else {}
        pins = {
            f"{component} {what}": value
            for component, each in inputs.items()
            for what, value in each.items()
            if what.startswith(("source", "patch "))
        }
        counts = _json(dict(sorted(Counter(result.state for result in cell.results.tests.values()).items())))
        self._insert("cell_runs", *key, cell.verdict, cell.complete, digest(pins)[:16] if pins else None, counts)
        for part in record.components if record else ():
            source = part.source
            origin = (source.location, None if source.uncommitted else source.commit) if source else (None, None)
            self._insert("builds", *key, part.name, part.status, *origin, _json(inputs[part.name]))
        for found in {finding.id: finding for finding in cell.findings}.values():
            self._insert("findings", *key, found.id, found.kind, found.rule, found.component, found.message)
        measures = [("benchmark_seconds", name, timing.median) for name, timing in cell.results.timings.items()]
        for measure in (*measures, *(_measures(record) if record else ())):
            self._insert("measures", *key, *measure)
        self._add_tests(cell_id, run, cell)
        self._add_kernels(cell_id, run, cell.kernels)

    def _add_tests(self, cell_id: int, run: int, cell: CellEntry) -> None:
        ids = self._ids_of("tests", cell.results.tests)
        size = max(ids, default=0) + 1
        states, times, reasons = bytearray(size), bytearray(size), []
        for test, result in zip(ids, cell.results.tests.values(), strict=True):
            if state := _STATE_BYTES.get(result.state):
                states[test], times[test] = state, time_code(result.seconds)
                if result.state != "pass":
                    reasons.append((cell_id, test, run, result.reason))
        write_vector(self._db, cell_id, run, STATES, states)
        write_vector(self._db, cell_id, run, SECONDS, times)
        self._db.executemany(
            """INSERT INTO reasons VALUES (?, ?, ?, ?)
               ON CONFLICT (cell, test) DO UPDATE SET run = excluded.run, reason = excluded.reason
               WHERE (SELECT started, name FROM runs WHERE id = excluded.run)
                   > (SELECT started, name FROM runs WHERE id = reasons.run)""",
            reasons,
        )

    def _add_kernels(self, cell_id: int, run: int, kernels: Sequence[Kernel]) -> None:
        ids = self._ids_of("kernels", (kernel.name for kernel in kernels))
        for target in {kernel.target for kernel in kernels}:
            own = [(number, kernel) for number, kernel in zip(ids, kernels, strict=True) if kernel.target == target]
            for measure in KERNEL_MEASURES:
                vector = bytearray(KERNEL_WIDTH * (max(ids) + 1))
                # Of two kernels with one name, the larger counts.
                for value, number in sorted((getattr(kernel, measure), number) for number, kernel in own):
                    struct.pack_into("<I", vector, number * KERNEL_WIDTH, min(value + 1, 2**32 - 1))
                write_vector(self._db, cell_id, run, f"{measure} {target}", vector)


def _measures(cell: CellRecord) -> Iterator[tuple[str, str, float]]:
    """A build or suite that came from the cache took no time that is worth plotting."""
    for part in (part for part in cell.components if part.status == "passed"):
        if any(stage.name == "build" and not stage.reused for stage in part.stages):
            yield "build_seconds", part.name, round(sum(stage.seconds for stage in part.stages), 3)
        if part.artifacts:
            yield "artifact_bytes", part.name, sum(artifact.size for artifact in part.artifacts)
    for name in dict.fromkeys(suite.name for suite in cell.suites):
        shards = [suite for suite in cell.suites if suite.name == name]
        if not any(shard.reused or shard.status == "not-run" or shard.narrowed for shard in shards):
            yield "suite_seconds", name, round(sum(shard.seconds for shard in shards), 3)
