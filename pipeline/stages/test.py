"""Runs a cell's suites by shard. It reads only the run's folder, so it works on a machine that did not build."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from pipeline.config.suites import Suite
from pipeline.errors import MachineError
from pipeline.executors.base import Folder, Step
from pipeline.executors.gpus import Gpu, detect_gpus
from pipeline.plan.cells import suites_in_order
from pipeline.plan.expand import needed_by
from pipeline.recipes.job import Job, step_inputs, workspace
from pipeline.record.folder import ARTIFACTS, TIMINGS
from pipeline.record.reasons import NONE, OTHER_SHARD, Reason
from pipeline.record.suites import Status, SuiteRecord
from pipeline.runtime.environment_gpus import gpus_in_environment
from pipeline.runtime.gpu_locks import reserve_gpus
from pipeline.runtime.steps import full_disk, run_steps
from pipeline.stages.base import Stage, StageResult, Task
from pipeline.stages.cell_work import CellWork, Testing
from pipeline.stages.suite_sources import kept_tree, pinned_skips
from pipeline.store.digests import file_digest
from pipeline.store.entries import remove_folder
from pipeline.store.manifest import ADDED, differences
from pipeline.suites.environment import SuiteEnvironment
from pipeline.suites.gates import gpus_needed, gpus_taken, unmet_gate, usable_gpus
from pipeline.suites.results import by_suite, missing_part, read_results, timings
from pipeline.suites.running import planned_steps, run_suite

_DECIDED_BY_INPUTS = {"all-skipped", "count"}


class Test(Stage):
    __test__ = False
    name, phase = "test", "test"

    def tasks(self, work: CellWork) -> Iterator[Task]:
        chosen = _testing(work).selection.suites
        for name in suites_in_order(work.cell.suites):
            if name in chosen or not chosen:
                yield from (Task(work, shard.component, shard) for shard in _shards(work, name))

    def obstacle(self, task: Task) -> Reason | None:
        work, suite = task.work, _suite(task)
        if task.record.status != "passed":
            return Reason(f"{task.name} did not build", "not-built")
        earlier: dict[str, Status] = {
            name: "passed"
            for name, shards in by_suite(work.record.suites).items()
            if not missing_part(shards) and all(shard.status == "passed" for shard in shards)
        }
        if _testing(work).selection.tests:  # a test that is named runs even if an earlier suite failed
            earlier = dict.fromkeys(suite.gate.after, "passed")
        system = task.context.toolchains.system(work.cell)
        unmet = unmet_gate(work.cell, suite, gpus=_gpus(task), system=system, earlier=earlier)
        return Reason(unmet, "gate") if unmet else _missing_skip_list(task)

    def plan(self, task: Task) -> Iterator[Step]:
        job = _job_with(task, task.job.needs, Path("<artifacts>"))
        for name, suite in job.cell.suites.items():
            if suite.component == task.name:
                setup = task.recipe.test_setup(job, suite.requirements, with_sdk=suite.rocm_sdk)
                yield from setup.steps
                yield from planned_steps(
                    job.folders, setup.env, setup.python, job.cell, name, suite, launcher=setup.launcher
                )

    def inputs(self, task: Task) -> object:
        work, cell, suite, shard = task.work, task.work.cell, _suite(task), _shard(task)
        if _usable_gpus(task) or suite.network or suite.benchmarks or not _testing(work).selection.reuse:
            return None
        job = _job(task)
        setup = task.recipe.test_setup(job, suite.requirements, with_sdk=suite.rocm_sdk)
        return (
            (cell.id, cell.axes, cell.backend, cell.targets, cell.toolchain_name, shard.folder),  # for selectors
            task.record.test_sources[shard.name],
            [work.components[name].manifest for name in needed_by(cell, [task.name])],
            suite.model_dump(mode="json", exclude={"skip_files", "required"}),
            [file_digest(file) for file in suite.skip_files],
            (step_inputs(setup.steps), setup.python, setup.env, setup.path),
            (job.cell.toolchain.env, job.cell.toolchain.path),
            task.context.toolchains.ready(job.cell).executor.identity,
            _timings(task),
        )

    def is_repeatable(self, result: StageResult) -> bool:
        shard = result.suite
        if not shard or shard.counts.keys() & {"fail", "flaky"}:
            return False
        return shard.status == "passed" or (bool(shard.faults) and shard.faults.keys() <= _DECIDED_BY_INPUTS)

    def run(self, task: Task) -> StageResult:
        work, suite, shard, given = task.work, _suite(task), _shard(task), _reserve_gpus(task)
        job = _job(task, given[0] if suite.gate.limit_gpus else 0)
        setup = task.recipe.test_setup(job, suite.requirements, with_sdk=suite.rocm_sdk)
        toolchain, ready = job.cell.toolchain, task.context.toolchains.ready(job.cell)
        work.announce(f"test {shard.name}" + (f" {shard.shard}/{shard.shards}" if shard.shards > 1 else ""))
        _open_workspace(task, job)
        task.held.enter_context(ready.executor.session())
        remove_folder(task.folder)
        done = run_steps(ready.executor, setup.steps, replace(work.output, announce=lambda text: None), shard.folder)
        if not done.ok:
            reason = f"its environment could not be set up: {done.findings[0].message}"
            failed = structs.replace(shard.not_run(NONE), status="failed", reason=reason, reason_code="")
            failed.faults, failed.log = {"setup": reason}, done.stages[-1].log
            return StageResult(done.stages, done.findings, suite=failed)
        env, path = {**setup.env, **toolchain.env}, (*setup.path, *toolchain.path)
        result = run_suite(
            SuiteEnvironment(ready.executor, job.folders, env, path, setup.python, setup.launcher),
            work.cell,
            shard.name,
            suite,
            cell_folder=work.output.folder,
            shard=(shard.shard, shard.shards),
            gpus=_gpus(task),
            tests=_testing(work).selection.tests,
            probe_skips=_testing(work).selection.probe_skips,
            timings=_timings(task),
            given=given,
            pinned_skips=pinned_skips(task, suite),
        )
        written = [*job.folders.values(), Folder(work.output.folder, writable=True)]
        if result.status == "failed" and (full := full_disk(written)):
            raise MachineError(f"Suite {shard.name} could not run to its end. {full}")
        if not ready.executor.isolated and (altered := _tidy_artifacts(task)):
            result.faults["artifacts"] = f"an artifact is no longer the one that was built: {altered[0]}"
            reasons = [result.reason] if result.status == "failed" else []
            result.reason = "; ".join([*reasons, result.faults["artifacts"]])
            result.status, result.reason_code = "failed", ""
        result.image = ready.record.image_id
        return StageResult(suite=result)


def _tidy_artifacts(task: Task) -> list[str]:
    """On the host a suite can write to them. Removes what it added, such as ctest logs, and says what it altered."""
    altered = []
    for name, root in _artifacts(task).items():
        manifest = task.work.components[name].manifest
        for path, how in differences(manifest, root, additions=True) if manifest else ():
            if how == ADDED:
                remove_folder(path)
            else:
                altered.append(f"{name}'s {path.relative_to(root).as_posix()} {how}")
    return altered


def batches(tasks: Iterable[Task]) -> Iterator[tuple[list[Task], int]]:
    """Groups consecutive shards that can share a machine's GPUs. Each batch comes with how many may run at once."""
    batch: list[Task] = []
    for task in tasks:
        gate, names = _suite(task).gate, {_shard(other).name for other in batch}
        if batch and not (gate.limit_gpus and _suite(batch[0]).gate.limit_gpus and names.isdisjoint(gate.after)):
            yield batch, _at_once(batch)
            batch = []
        batch.append(task)
    if batch:
        yield batch, _at_once(batch)


def _at_once(batch: list[Task]) -> int:
    if len(batch) == 1 or any(_suite(task).benchmarks for task in batch):
        return 1
    with suppress(MachineError):  # each shard then reports it
        return max(len(_usable_gpus(task)) // gpus_needed(_suite(task).gate) for task in batch)
    return 1


def _testing(work: CellWork) -> Testing:
    assert work.testing, "this command runs no suites"
    return work.testing


def _shard(task: Task) -> SuiteRecord:
    assert task.shard, "the task is not a suite's"
    return task.shard


def _suite(task: Task) -> Suite:
    return task.work.cell.suites[_shard(task).name]


def _gpus(task: Task) -> list[Gpu]:
    found, suite, work = task.context.once("gpus", detect_gpus), _suite(task), task.work
    wanted = (gpus_needed(suite.gate) or suite.gate.optional_gpus) and task.name not in work.cell.without_kernels
    if not wanted or any(gpu.vendor == "amd" for gpu in found) or task.record.status != "passed":
        return found
    job = _job(task)
    setup = task.recipe.test_setup(job, suite.requirements, with_sdk=suite.rocm_sdk)
    if not setup.gpu_query or task.context.toolchains.obstacle(work.cell):
        return found

    def ask() -> list[Gpu]:
        with ExitStack() as held:
            _open_workspace(replace(task, held=held), job)
            return gpus_in_environment(task.context.toolchains.ready(job.cell).executor, setup, job.root / "hipinfo")

    return task.context.once(("gpus", work.cell.id, work.for_baseline), ask) + found


def _usable_gpus(task: Task) -> list[int]:
    return usable_gpus(task.work.cell, _suite(task), _gpus(task))


def _reserve_gpus(task: Task) -> list[int]:
    """Reserves the suite's GPUs, since two suites on one GPU would disturb each other's memory and timings."""
    if not (usable := _usable_gpus(task)):
        return []
    count = gpus_taken(_suite(task).gate, len(usable))
    return task.held.enter_context(reserve_gpus(task.context.store, _gpus(task), usable, count))


def _missing_skip_list(task: Task) -> Reason | None:
    try:
        pinned_skips(task, _suite(task))
    except MachineError as error:
        return Reason(f"its skip list could not be fetched: {error.reason}", "machine-fault")
    return None


def _shards(work: CellWork, name: str) -> list[SuiteRecord]:
    """The records that are to be replaced. Asking for another number of shards splits the suite anew."""
    shards, asked = by_suite(work.record.suites).get(name, []), _testing(work).selection.shard
    if not shards or not asked:
        return shards
    wanted, total = asked
    if total != shards[0].shards:
        blank = shards[0].not_run(OTHER_SHARD)
        shards = [structs.replace(blank, shard=number, shards=total) for number in range(1, total + 1)]
        work.record.suites = [other for other in work.record.suites if other.name != name] + shards
    return [shards[wanted - 1]]


def _timings(task: Task) -> dict[str, float]:
    timed, shard = _testing(task.work).timed, _shard(task)
    if shard.shards > 1 and (kept := task.work.folder.file(task.work.cell.id, TIMINGS)).exists():
        return {test: result.seconds for test, result in read_results(kept).tests.items()}
    return timings(timed, task.work.cell.id, shard.name) if timed and shard.shards > 1 else {}


def _artifacts(task: Task) -> dict[str, Path]:
    """Those of the suite's component, and of its dependencies."""
    work, run = task.work, _testing(task.work).run
    return {
        name: (run.baseline if work.for_baseline else run).component(work.cell.id, name) / ARTIFACTS
        for name in needed_by(work.cell, [task.name])
        if work.components[name].artifacts
    }


def _job(task: Task, first_gpu: int = 0) -> Job:
    folders = _artifacts(task)
    artifacts = folders.pop(task.name, None)
    return _job_with(task, folders, artifacts, first_gpu)


def _job_with(task: Task, dependencies: Mapping[str, Path], artifacts: Path | None, first_gpu: int = 0) -> Job:
    """Tests get a workspace of their own, in which they may write. Suites that run side by side get one each."""
    work = task.work
    root = workspace(task.context.store.root, "test", work.matrix.name, work.cell.id, task.name, first_gpu)
    cell = task.context.toolchains.for_tests(work.cell)
    return Job(cell=cell, name=task.name, root=root, needs=dependencies, artifacts=artifacts, writable_source=True)


def _open_workspace(task: Task, job: Job) -> None:
    tree = kept_tree(task, _shard(task).name)
    task.held.enter_context(task.context.store.lock(job.root.name))
    remove_folder(job.folders["build"].path)
    job.make_folders()
    task.context.trees.checkout(tree, job.folders["src"].path)
