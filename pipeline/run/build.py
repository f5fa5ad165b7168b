"""`build`: every selected cell through every stage, and then the verdict."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from pipeline.config.matrix import Matrix
from pipeline.errors import MachineError, Problem
from pipeline.patches.patching import verify_checksums
from pipeline.plan.cells import Cell
from pipeline.plan.expand import plan_cells, requested, select
from pipeline.record.folder import RunFolder
from pipeline.record.reasons import INTERRUPTED, NO_TEST, UNTIL_CONFIGURE
from pipeline.record.run import UNPATCHED, Run
from pipeline.report.progress import Progress
from pipeline.run.conclude import Finished, conclude
from pipeline.run.folders import copy_baseline, new_run_folder, sole_writer, supersede
from pipeline.run.inputs import keep_inputs
from pipeline.run.verdicts import compute_cell_verdict, compute_verdict, unfinished
from pipeline.runtime.context import Context
from pipeline.runtime.exhaustion import ResourceExhausted
from pipeline.stages.cell_work import CellWork, Testing
from pipeline.stages.driver import build_cell, prepare_cells, test_cell
from pipeline.stages.fetch import fetched
from pipeline.stages.planned import planned_cell

_FETCHES_AT_ONCE = 8


@dataclass(frozen=True, kw_only=True)
class BuildRequest:
    matrix: Matrix
    cells: Sequence[str] = ()  # globs
    components: Sequence[str] = ()
    baseline: RunFolder | Literal["unpatched"] | None = None
    origin: RunFolder | None = None  # the run whose inputs these are
    history: Path | None = None
    reuse: Sequence[Path] = ()  # earlier runs to take finished components from
    out: Path | None = None
    test: bool = True
    until: Literal["configure"] | None = None
    arguments: list[str] = field(default_factory=list)

    @cached_property
    def planned(self) -> list[Cell]:
        return plan_cells(self.matrix)

    def selected(self) -> list[Cell]:
        return select(self.planned, self.cells, self.components)

    def unpatched(self) -> "BuildRequest":
        matrix = self.matrix
        for name in matrix.components:
            matrix = matrix.with_component(name, patches=[])
        return replace(self, matrix=matrix)


def named_baseline(given: str | None, matrix: Matrix) -> RunFolder | Literal["unpatched"] | None:
    word = (given or matrix.baseline).strip().lower()
    if word == "none":
        return None
    if word == UNPATCHED:
        return UNPATCHED
    folder = RunFolder.at(Path(given or ""))
    folder.read()  # a damaged baseline is refused before the build, not after it
    return folder


def build(context: Context, request: BuildRequest, progress: Progress) -> Finished:
    with sole_writer(context.store, request.out):
        return _build(context, request, progress)


def accept(context: Context, request: BuildRequest) -> None:
    """Validates the request early, for a caller that resolves the refs of `--source` before it calls `build`."""
    with sole_writer(context.store, request.out):
        _accept(request)


def _accept(request: BuildRequest) -> list[Cell]:
    """Runs the checks that need no network, and marks an earlier run in `--out` as superseded."""
    cells = request.selected()
    verify_checksums([patch for component in request.matrix.components.values() for patch in component.patches])
    if request.out:
        reading = [run for run in (request.baseline, request.origin) if isinstance(run, RunFolder)]
        reading += [RunFolder(path.resolve()) for path in request.reuse]
        supersede(request.out, reading, _local_inputs(request.matrix))
    return cells


def _build(context: Context, request: BuildRequest, progress: Progress) -> Finished:
    began, matrix, cells = time.monotonic(), request.matrix, _accept(request)
    _fetch_all(context, [cell for cell in cells if not context.toolchains.obstacle(cell)])

    folder = new_run_folder(request.out, matrix.name)
    earlier = request.baseline if isinstance(request.baseline, RunFolder) else None
    testing = Testing(folder, timed=earlier)
    works = [
        CellWork(context, matrix, cell, folder, partial(progress.stage, cell.id), testing=testing, earlier=earlier)
        for cell in cells
    ]
    for work in works:
        work.until = request.until
    run = _start_record(context, request, folder, works)
    before, baseline_run = [], None
    if request.baseline == UNPATCHED:
        unpatched = request.unpatched()
        before = _baseline_works(context, unpatched, folder, progress)
        baseline_run = _start_record(context, unpatched, folder.baseline, before)
    for work in works + before:
        work.reuse = request.reuse
    if earlier:
        copy_baseline(earlier, folder, cells)
    if request.history:
        from pipeline.history.marks import keep_timings

        keep_timings(request.history, folder, cells)
    run.baseline = request.baseline.path.name if isinstance(request.baseline, RunFolder) else request.baseline

    try:
        prepare_cells(context, works + before)
        _build_and_test(context, request, works, before, progress)
    except BaseException:
        with suppress(OSError):
            if baseline_run:
                _keep_finished(baseline_run, before)
            _keep_finished(run, works)
        raise

    if baseline_run:
        folder.baseline.write(compute_verdict(baseline_run))
    run.notes += dict.fromkeys(note for cell in run.cells for part in cell.components for note in part.notes)
    run.notes += dict.fromkeys(note for work in works for note in work.notes)
    run.notes += _toolchain_drift(request.origin, run)
    # A baseline that runs out of memory is no error: the patch may fix that.
    exhausted = {work.cell.id: work.fault.reason for work in before if isinstance(work.fault, ResourceExhausted)}
    run.notes += [f"The unpatched baseline of {cell} did not finish: {why}" for cell, why in exhausted.items()]
    faults = [work.fault for work in works + [work for work in before if work.cell.id not in exhausted] if work.fault]
    run.seconds = round(time.monotonic() - began, 3)
    return conclude(folder, run, matrix, faults, history=request.history)


def _local_inputs(matrix: Matrix) -> list[Path]:
    parts = matrix.components.values()
    paths = [part.source.path for part in parts] + [patch.file for part in parts for patch in part.patches]
    images = [image for tools in matrix.toolchains.values() for image in (tools, tools.test_image) if image]
    return [path for path in (*paths, *(image.dockerfile for image in images)) if path]


def _fetch_all(context: Context, cells: Sequence[Cell]) -> None:
    """Fetches all sources in parallel, so that timeouts overlap. Raises if no cell is left to build."""

    def fault_of(job: tuple[Cell, str]) -> list[Problem]:
        try:
            fetched(context, job[0].components[job[1]])
        except MachineError as error:
            return error.problems
        return []

    jobs = [(cell, name) for cell in cells for name in cell.components]
    faults = context.each(fault_of, jobs, _FETCHES_AT_ONCE)
    if cells and len({cell.id for (cell, _), fault in zip(jobs, faults, strict=True) if fault}) == len(cells):
        raise MachineError.of(dict.fromkeys(problem for fault in faults for problem in fault))


def _start_record(context: Context, request: BuildRequest, folder: RunFolder, works: Sequence[CellWork]) -> Run:
    """Writes the planned record immediately, so that a run that is killed reads as incomplete."""
    selected = {work.cell.id: work.cell for work in works}
    run = Run(
        matrix=request.matrix.name,
        inputs="",
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        arguments=request.arguments,
        unselected=[
            cell.id for cell in requested(request.planned, request.components) if selected.get(cell.id) != cell
        ],
        cells=[work.record for work in works],
    )
    folder.write(compute_verdict(run))
    run.inputs = keep_inputs(context, request.matrix, folder)
    folder.write(run)
    return run


def _keep_finished(run: Run, works: Sequence[CellWork]) -> None:
    """Records finished cells only. An unfinished cell's record may name missing files, so it is reset."""
    run.cells = [work.record if work.finished else planned_cell(work.matrix, work.cell, *INTERRUPTED) for work in works]
    works[0].folder.write(unfinished(run))


def _baseline_works(context: Context, request: BuildRequest, folder: RunFolder, progress: Progress) -> list[CellWork]:
    def announce(cell: Cell, text: str) -> None:
        progress.stage(cell.id, f"{text} (unpatched baseline)")

    matrix, baseline = request.matrix, folder.baseline
    return [
        CellWork(context, matrix, cell, baseline, partial(announce, cell), for_baseline=True, testing=Testing(folder))
        for cell in request.selected()
    ]


def _build_and_test(
    context: Context, request: BuildRequest, works: Sequence[CellWork], before: Sequence[CellWork], progress: Progress
) -> None:
    baselines = {work.cell.id: work for work in before}

    def do_cell(work: CellWork) -> None:
        # The baseline goes first, so that the shared workspace is left as the patched build had it.
        pair = [each for each in (baselines.get(work.cell.id), work) if each]
        for each in pair:
            if each.stopped or work.stopped:
                continue
            build_cell(each)
            if request.until:
                each.stop(UNTIL_CONFIGURE)
            elif request.test:
                test_cell(each)
            else:
                each.stop(NO_TEST)
        for each in pair:
            each.finished = True
        progress.finish(work.cell.id, compute_cell_verdict(work.record).verdict)

    # Cells with more targets take longer, and one that started last would leave the other cores idle.
    longest_first = sorted(works, key=lambda work: -len(work.cell.targets))
    context.each(do_cell, longest_first, max(work.side_by_side for work in works))


def _toolchain_drift(origin: RunFolder | None, run: Run) -> list[str]:
    """Notes each toolchain that differs from the original run's, as an image rebuilt from a Dockerfile can."""
    was = {cell.id: cell.toolchain for cell in origin.read().cells} if origin else {}
    moved = {
        now.name
        for cell in run.cells
        if (now := cell.toolchain) and (then := was.get(cell.id))
        if (now.image_id, now.fingerprint) != (then.image_id, then.fingerprint)
    }
    return [f"Toolchain {name} differs from the original run's." for name in sorted(moved)]
