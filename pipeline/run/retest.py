"""`test`: the suites of a run that is already built, perhaps on another machine."""

import os
import re
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pipeline.config.load import load_matrix
from pipeline.errors import BadInput, MachineError
from pipeline.plan.cells import Cell
from pipeline.plan.expand import plan_cells, requested, select
from pipeline.record.folder import RunFolder
from pipeline.record.run import UNPATCHED, CellRecord, Run, component_names
from pipeline.record.suites import SuiteRecord
from pipeline.run.conclude import Finished, conclude
from pipeline.run.folders import sole_writer
from pipeline.run.integrity import SELECTED_TESTS, altered_artifacts, verify
from pipeline.run.verdicts import compute_cell_verdict, compute_verdict, unfinished
from pipeline.run.watching import watching
from pipeline.runtime.context import Context
from pipeline.stages.cell_work import CellWork, Selection, Testing
from pipeline.stages.driver import test_cell
from pipeline.store.entries import empty_folder
from pipeline.text import suggestion


def run_tests(
    context: Context, folder: RunFolder, globs: Sequence[str], components: Sequence[str], selection: Selection
) -> Finished:
    if not os.access(folder.path, os.W_OK):
        raise BadInput("the run is read-only, and 'test' records its results in it; test a copy", folder.path)
    with sole_writer(context.store, folder.path):
        return _run_tests(context, folder, globs, components, selection)


def _run_tests(
    context: Context, folder: RunFolder, globs: Sequence[str], components: Sequence[str], selection: Selection
) -> Finished:
    began, matrix, run = time.monotonic(), load_matrix(folder.matrix, check_paths=False), folder.read()
    records = {cell.id: cell for cell in run.cells}
    planned = requested([cell for cell in plan_cells(matrix) if cell.id in records], component_names(run))
    cells = select(planned, globs, components)
    for cell in cells:
        _check_record(folder, cell, records[cell.id])
    check_suites(cells, selection.suites)
    verify(folder, run, [records[cell.id] for cell in cells], additions=True)
    results = _apart(folder, run, cells, selection) if selection.tests else folder
    # An unpatched baseline is part of the run, so it gets the same tests on the same machine.
    baseline = folder.baseline.read() if run.baseline == UNPATCHED and folder.baseline.record.exists() else None
    unpatched = {cell.id: cell for cell in baseline.cells if _has_artifacts(folder.baseline, cell)} if baseline else {}
    faults: list[MachineError] = []
    saving = threading.Lock()

    def save() -> None:
        with saving:
            results.write(unfinished(run))
            if baseline:
                folder.baseline.write(compute_verdict(baseline))

    testing = Testing(folder, _timed_run(folder, run), selection, save)

    def test_both(cell: Cell) -> None:
        announce = partial(progress.stage, cell.id)
        work = CellWork(context, matrix, cell, results, announce, testing=testing, built=records[cell.id])
        test_cell(work)
        if cell.id in unpatched and not work.fault:
            work = replace(
                work,
                folder=folder.baseline,
                announce=lambda text: announce(f"{text} (unpatched baseline)"),
                for_baseline=True,
                built=unpatched[cell.id],
            )
            test_cell(work)
            save()
        faults.extend(filter(None, [work.fault]))
        progress.finish(cell.id, compute_cell_verdict(records[cell.id]).verdict)

    with watching(context, [cell.id for cell in cells]) as progress:
        for cell in cells:
            if not context.toolchains.obstacle(cell):
                context.toolchains.ready(context.toolchains.for_tests(cell))
        try:
            context.each(test_both, cells, context.resources.side_by_side(cells))
        except KeyboardInterrupt:
            conclude(results, run, matrix)
            raise
    if selection.tests:
        _keep_matches(run)
    run.seconds = round(run.seconds + time.monotonic() - began, 3)
    return conclude(results, run, matrix, faults, promises=not selection.tests)


def _check_record(folder: RunFolder, cell: Cell, record: CellRecord) -> None:
    parts = {part.name: part for part in record.components}
    for shard in (shard for shard in record.suites if shard.name in cell.suites):
        part = parts.get(shard.component)
        if not part or (part.status == "passed" and not re.fullmatch(r"\w+", part.test_sources.get(shard.name, ""))):
            raise BadInput(f"the record is damaged: {cell.id} has no source for the suite {shard.name}", folder.record)


def check_suites(cells: Sequence[Cell], names: Sequence[str]) -> None:
    known = dict.fromkeys(name for cell in cells for name in cell.suites)
    for name in names:
        if name not in known:
            raise BadInput(f"the selected cells have no suite '{name}'{suggestion(name, known)}")
    if not known:
        raise BadInput("the selected cells have no suites")


def _timed_run(folder: RunFolder, run: Run) -> RunFolder | None:
    """Returns the run's own copy of its baseline, whose timings split a suite in the same way on every machine.

    An unpatched one is tested along with the run, so its timings would change from shard to shard.
    """
    return folder.baseline if run.baseline not in (None, UNPATCHED) and folder.baseline.record.exists() else None


def _apart(folder: RunFolder, run: Run, cells: Sequence[Cell], selection: Selection) -> RunFolder:
    """Gives selected tests a record of their own, so that they do not change the run's verdict."""
    planned = {cell.id: cell for cell in cells}
    run.cells = [record for record in run.cells if record.id in planned]
    run.baseline, run.unselected, run.seconds = None, list(planned), 0
    run.inputs += SELECTED_TESTS  # never merged into a verdict on the matrix
    for record in run.cells:
        names = [name for name in planned[record.id].suites if not selection.suites or name in selection.suites]
        record.suites = [
            SuiteRecord(name=name, component=planned[record.id].suites[name].component, status="not-run")
            for name in names
        ]
    return RunFolder(empty_folder(folder.path / "selected"))


def _keep_matches(run: Run) -> None:
    """Drops the suites in which no test matched. If none matched, all stay, so the verdict is incomplete."""
    if any(suite.status != "not-run" for cell in run.cells for suite in cell.suites):
        for cell in run.cells:
            cell.suites = [suite for suite in cell.suites if suite.status != "not-run"]


def _has_artifacts(folder: RunFolder, cell: CellRecord) -> bool:
    return not any(any(altered_artifacts(folder, cell.id, part, additions=True)) for part in cell.components)
