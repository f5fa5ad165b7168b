"""Runs stages. It decides status, cancellation and redaction. Caching is in `cache`, and limits in the executor."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from pipeline.errors import MachineError
from pipeline.record.folder import ARTIFACTS
from pipeline.record.reasons import INTERRUPTED, NONE, PATCHED_CELL_STOPPED, UNTIL_CONFIGURE, Reason
from pipeline.record.run import ComponentRecord
from pipeline.record.suites import SuiteRecord
from pipeline.redaction import known_secrets, mask_record
from pipeline.runtime.context import Context
from pipeline.runtime.exhaustion import stop_if_exhausted
from pipeline.stages.base import Stage, StageResult, Task
from pipeline.stages.cache import cached, is_cached
from pipeline.stages.cell_work import CellWork, product_of
from pipeline.stages.hiding import hidden_builds
from pipeline.stages.order import configure_stages, stages_of
from pipeline.stages.test import batches
from pipeline.suites.verdicts import judge_shards

_SUITE_RECORDS = threading.Lock()  # suites that run side by side all replace their cell's list


def prepare_cells(context: Context, works: Sequence[CellWork], stages: Sequence[Stage] | None = None) -> None:
    """Takes all cells through one stage at a time, so every patch is checked before any compiler starts."""
    stages = stages_of("prepare") if stages is None else stages
    first_in_toolchain = next((stage for stage in stages if stage.uses_toolchain), None)
    for work in works if first_in_toolchain else ():
        if obstacle := context.toolchains.obstacle(work.cell):
            work.stop(Reason(obstacle, "other-system"))
    for stage in stages:
        if stage is first_in_toolchain:
            _start_toolchains(context, works)
        tasks = [task for work in works for task in stage.tasks(work)]
        if stage.uses_toolchain:
            context.each(partial(_prefetch, stage), tasks, context.resources.cores)
        for task in tasks:
            run_task(task, [stage])
            if task.record.status == "failed" and not task.work.stopped:
                task.work.stop(Reason(f"{task.name} failed at its stage '{stage.name}'", "earlier-failure"))
    _share_machine(context, [work for work in works if not work.stopped])


def _share_machine(context: Context, works: Sequence[CellWork]) -> None:
    cells = [work.cell for work in works if not work.for_baseline]
    side_by_side = context.resources.side_by_side(cells)
    equal = Counter(work.equal_work(name) for work in works for name in work.components)
    for work in works:
        work.side_by_side, work.cells_in_all = side_by_side, len(cells)
        work.peers = {name: equal[work.equal_work(name)] for name in work.components}


def _prefetch(stage: Stage, task: Task) -> None:
    """Does cached work side by side. The results are recorded afterwards in order, so the record never varies."""
    with suppress(MachineError):  # it is raised again for each cell that asks
        if not task.work.stopped and stage.applies(task) and stage.inputs(task) is not None:
            cached(task, [stage], partial(run_stages, task, [stage]))


def _start_toolchains(context: Context, works: Sequence[CellWork]) -> None:
    """Prepares the toolchains in the main thread, where Ctrl-C can stop an image build."""
    failed = {work.cell.id for work in works if work.stopped and not work.for_baseline}
    for work in works:
        if work.for_baseline and work.cell.id in failed and not work.stopped:
            work.stop(PATCHED_CELL_STOPPED)
        if not work.stopped:
            with work.machine_faults():
                work.record.toolchain = context.toolchains.ready(work.cell).record
                work.record.toolchain = context.toolchains.described(work.cell)
                if work.testing and not work.until:
                    context.toolchains.ready(context.toolchains.for_tests(work.cell))
    if all(work.stopped for work in works) and all(work.fault for work in works if not work.for_baseline):
        raise MachineError.of(dict.fromkeys(p for work in works if work.fault for p in work.fault.problems))


def build_cell(work: CellWork) -> None:
    for name, record in work.components.items():
        task = Task(work, name)
        if work.stopped:
            return
        if missing := [dependency for dependency in task.dependencies if dependency not in work.products]:
            record.reason, record.reason_code = _missing_dependency(work.components[missing[0]])
            continue
        if work.until and not _is_ready_dependency(task):
            _configure_only(task)
            continue
        entry = run_task(task, stages_of("build"))
        run_task(Task(work, name), stages_of("per-cell"))
        if not work.stopped:
            record.reason, record.reason_code = NONE
            if record.status != "failed":
                record.status = "passed"
                work.products[name] = product_of(work.context, record, (entry or task.folder) / ARTIFACTS)


def _missing_dependency(dependency: ComponentRecord) -> Reason:
    if dependency.reason_code == UNTIL_CONFIGURE.code:
        return Reason(f"needs {dependency.name}, which --until configure does not build", UNTIL_CONFIGURE.code)
    return Reason(f"needs {dependency.name}, which did not build", "dependency-failed")


def _is_ready_dependency(task: Task) -> bool:
    """Whether this is a dependency that is available without compiling: as a file, or from the cache."""
    if not any(task.name in other.needs for other in task.work.cell.components.values()):
        return False
    if not task.recipe.compiles or task.recipe.source_is_artifact:
        return True
    return is_cached(task, [stage for stage in stages_of("build") if stage.applies(task)])


def _configure_only(task: Task) -> None:
    work, record = task.work, task.record
    task.only_configures = True
    if task.recipe.needed_to_configure:
        run_task(task, configure_stages())
    else:
        work.unbuilt.add(task.name)
    if not work.stopped:
        record.reason, record.reason_code = NONE if record.status == "failed" else UNTIL_CONFIGURE


def test_cell(work: CellWork) -> None:
    def test(stage: Stage, task: Task) -> None:
        run_task(task, [stage])
        with _SUITE_RECORDS:
            work.record.suites = judge_shards(work.record.suites)

    built = [name for name in work.cell.components if name in work.components]  # `--component` may have left some out
    with hidden_builds(work, built if work.cell.suites else ()):
        for stage in stages_of("test"):
            for tasks, at_once in batches(stage.tasks(work)):
                work.context.each(partial(test, stage), tasks, at_once)


def run_task(task: Task, stages: Sequence[Stage]) -> Path | None:
    """Runs or reuses the stages as one cache entry, and records their result. Returns the entry's folder."""
    work = task.work
    work.context.stop_if_cancelled()
    if work.stopped or not (stages := [stage for stage in stages if stage.applies(task)]):
        return None
    with work.machine_faults():
        if reason := next(filter(None, (stage.obstacle(task) for stage in stages)), None):
            if (record := task.shard or task.record).status == "not-run":
                record.reason, record.reason_code = reason
            return None
        if task.shard and work.testing:
            # The earlier result's files are about to be deleted, so the record must drop that result first.
            _replace_shard(work, task.shard.not_run(INTERRUPTED))
            work.testing.save()
        result, entry = cached(task, stages, partial(run_stages, task, stages))
        _record(task, result)
        return entry
    return None


def run_stages(task: Task, stages: Sequence[Stage]) -> StageResult:
    """Runs the stages without the cache. The record changes only if the machine runs out of memory or disk."""
    with _redacted(task), task.held:
        for stage in stages:
            if task.done.ok or stage.runs_after_failure:
                task.context.stop_if_cancelled()
                began, result = time.monotonic(), stage.run(task)
                for record in result.stages:
                    if not record.commands:
                        record.seconds = round(time.monotonic() - began, 3)
                result.add_to(task.done)
                stop_if_exhausted(task.done, task.work.output, None if task.shard else task.record)
    return task.done


@contextmanager
def _redacted(task: Task) -> Iterator[None]:
    """Masks the task's files and result before they are cached or recorded, however its stages end."""
    try:
        yield
    finally:
        if known_secrets():
            from pipeline.runtime.secret_files import redact_folder

            for file in redact_folder(task.folder):
                task.done.warnings.append(f"{task.name}/{file} holds a secret. Artifacts are never rewritten.")
            task.done = mask_record(task.done)


def _record(task: Task, result: StageResult) -> None:
    if task.shard and result.suite:
        result.suite.required = task.shard.required
        _replace_shard(task.work, result.suite)
        return
    result.add_to(task.record)
    task.work.diffs[task.name] += result.diffs
    if not result.ok:
        task.record.status = "failed"


def _replace_shard(work: CellWork, shard: SuiteRecord) -> None:
    with _SUITE_RECORDS:
        work.record.suites = [shard if old.folder == shard.folder else old for old in work.record.suites]
