"""The test stage of one cell. It reads only the run's folder, so it works on a machine that did not build."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from shutil import copytree

import msgspec

from pipeline.config.matrix import Matrix
from pipeline.config.pins import Source
from pipeline.config.suites import Suite
from pipeline.errors import MachineError
from pipeline.executors.base import Folder
from pipeline.executors.gpus import Gpu, detect_gpus
from pipeline.plan.cells import Cell
from pipeline.plan.expand import needed_by
from pipeline.recipes import recipe_of
from pipeline.recipes.job import Job, step_inputs, workspace
from pipeline.record.folder import ARTIFACTS, RunFolder, read_json, write_json
from pipeline.record.run import UNPATCHED, CellRecord, ComponentRecord, Run
from pipeline.record.suites import Status, SuiteRecord
from pipeline.runtime.context import Context
from pipeline.runtime.exhaustion import stop_if_exhausted
from pipeline.runtime.steps import CellOutput, full_disk, run_steps
from pipeline.sources.fetch import fetch
from pipeline.stages.planned import INTERRUPTED
from pipeline.store.digests import file_digest
from pipeline.store.entries import remove_folder
from pipeline.suites import plugin
from pipeline.suites.environment import SuiteEnvironment
from pipeline.suites.gates import in_order, unmet_gate, visible_gpus
from pipeline.suites.results import timings
from pipeline.suites.running import run_suite
from pipeline.suites.verdicts import by_suite, judge_shards, missing_part

_RECORD = "suite.json"
_DECIDED_BY_INPUTS = {"all-skipped", "count"}


@dataclass(frozen=True)
class Selection:
    suites: Sequence[str] = ()  # none: all
    shard: tuple[int, int] | None = None
    tests: Sequence[str] = ()
    probe_skips: bool = False
    reuse: bool = True


def keep_test_sources(context: Context, cell: Cell, record: CellRecord, folder: RunFolder) -> None:
    """Tests come from the very tree that was compiled, so the part that each suite needs travels with the run."""
    for component in record.components:
        for name, suite in cell.suites.items():
            if suite.component == component.name and component.status == "passed" and component.tree:
                tree = context.subset(component.tree, suite.files)
                component.test_sources[name] = tree
                context.export_tree(tree, folder.source_archive(tree))


def timed_run(folder: RunFolder, run: Run) -> RunFolder | None:
    """The baseline that travels with the run, so that every machine splits a suite in the same way.

    An unpatched one is tested along with the run, so its timings would change from shard to shard.
    """
    return folder.baseline if run.baseline not in (None, UNPATCHED) and folder.baseline.record.exists() else None


def suite_job(
    cache: Path, matrix: str, cell: Cell, name: str, needs: Mapping[str, Path], artifacts: Path | None
) -> Job:
    """Tests get a workspace of their own, in which they may write."""
    root = workspace(cache, "test", matrix, cell.id, name)
    return Job(cell=cell, name=name, root=root, needs=needs, artifacts=artifacts, writable_source=True)


@dataclass(frozen=True)
class Testing:
    __test__ = False

    context: Context
    matrix: Matrix
    cell: Cell
    record: CellRecord
    folder: RunFolder  # the run's own, also for its unpatched baseline
    output: CellOutput
    for_baseline: bool = False
    timed: RunFolder | None = None  # a finished run whose timings balance the shards
    selection: Selection = Selection()
    save: Callable[[], None] = lambda: None  # writes the record to disk

    def run(self) -> None:
        for name, suite in in_order(self.cell.suites).items():
            if self.selection.suites and name not in self.selection.suites:
                continue
            reason = self._obstacle(suite)
            for planned in self._shards(name):
                self.context.stop_if_cancelled()
                if not reason:
                    # An earlier result loses its files now, so it must not stand if this attempt breaks off.
                    self._put(msgspec.structs.replace(_blank(planned), reason=INTERRUPTED))
                    self.save()
                    self._put(self._shard(suite, planned))
                elif planned.status == "not-run":
                    planned.reason = reason
            self.record.suites = judge_shards(self.record.suites)

    @property
    def _components(self) -> dict[str, ComponentRecord]:
        return {component.name: component for component in self.record.components}

    @property
    def _gpus(self) -> list[Gpu]:
        return self.context.once("gpus", detect_gpus)

    def _obstacle(self, suite: Suite) -> str | None:
        if self._components[suite.component].status != "passed":
            return f"{suite.component} did not build"
        earlier: dict[str, Status] = {
            name: "passed"
            for name, shards in by_suite(self.record.suites).items()
            if not missing_part(shards) and all(shard.status == "passed" for shard in shards)
        }
        if self.selection.tests:  # whoever names a test wants it run, whatever came before
            earlier = dict.fromkeys(suite.gate.after, "passed")
        system = self.context.toolchains.system(self.cell)
        return unmet_gate(self.cell, suite, gpus=self._gpus, system=system, earlier=earlier)

    def _shards(self, name: str) -> list[SuiteRecord]:
        """The records that are to be replaced. Asking for another number of shards splits the suite anew."""
        shards = by_suite(self.record.suites).get(name, [])
        if not shards or not self.selection.shard:
            return shards
        wanted, total = self.selection.shard
        if total != shards[0].shards:
            blank = _blank(shards[0])
            shards = [
                msgspec.structs.replace(blank, shard=number, shards=total, reason="--shard named another")
                for number in range(1, total + 1)
            ]
            self.record.suites = [other for other in self.record.suites if other.name != name] + shards
        return [shards[wanted - 1]]

    def _put(self, result: SuiteRecord) -> None:
        self.record.suites = [result if old.folder == result.folder else old for old in self.record.suites]

    def _shard(self, suite: Suite, planned: SuiteRecord) -> SuiteRecord:
        has_gpus = bool(visible_gpus(self.cell, suite, self._gpus))
        if has_gpus or suite.network or suite.benchmarks or not self.selection.reuse:
            # Two suites on one GPU would disturb each other's memory and timings.
            with self.context.store.lock("gpus") if has_gpus else nullcontext():
                return self._execute(suite, planned)
        with self.context.store.slot(self._key(suite, planned)) as slot:
            if entry := slot.finished():
                stored = read_json(entry / _RECORD, SuiteRecord)
                if stored.status == "passed" or self.for_baseline:
                    copytree(entry / "files", self.output.folder / planned.folder)
                    return msgspec.structs.replace(stored, reused=True, seconds=0, required=planned.required)
                slot.discard()
            result = self._execute(suite, planned)
            steady = not result.counts.keys() & {"fail", "flaky"}
            settled = self.for_baseline and result.faults and result.faults.keys() <= _DECIDED_BY_INPUTS
            if steady and (result.status == "passed" or settled):
                draft = slot.draft()
                copytree(self.output.folder / planned.folder, draft / "files")
                write_json(draft / _RECORD, result)
                slot.publish()
            return result

    def _key(self, suite: Suite, planned: SuiteRecord) -> str:
        job, components = self._job(suite), self._components
        setup = recipe_of(job.component).test_setup(job, suite.requirements)
        return self.context.key(
            "test",
            self.context.toolchains.ready(self.cell).executor.identity,
            (self.cell.axes, self.cell.backend, planned.folder),
            components[suite.component].test_sources[planned.name],
            [components[name].artifacts for name in needed_by(self.cell, [suite.component])],
            suite.model_dump(mode="json", exclude={"skip_files", "required"}),
            [file_digest(file) for file in suite.skip_files],
            (step_inputs(setup.steps), setup.python, setup.env, setup.path, self.cell.toolchain.env),
            self._timings(planned),
            [file_digest(file) for file in sorted(Path(plugin.__file__).parent.glob("*.py"))],
        )

    def _timings(self, planned: SuiteRecord) -> dict[str, float]:
        return timings(self.timed, self.cell.id, planned.name) if self.timed and planned.shards > 1 else {}

    def _job(self, suite: Suite) -> Job:
        built = self.folder.baseline if self.for_baseline else self.folder
        folders = {
            name: built.component(self.cell.id, name) / ARTIFACTS
            for name in needed_by(self.cell, [suite.component])
            if self._components[name].artifacts
        }
        artifacts = folders.pop(suite.component, None)
        return suite_job(self.context.store.root, self.matrix.name, self.cell, suite.component, folders, artifacts)

    def _execute(self, suite: Suite, planned: SuiteRecord) -> SuiteRecord:
        executor, job = self.context.toolchains.ready(self.cell).executor, self._job(suite)
        setup, toolchain = recipe_of(job.component).test_setup(job, suite.requirements), self.cell.toolchain
        self.output.announce(
            f"test {planned.name}" + (f" {planned.shard}/{planned.shards}" if planned.shards > 1 else "")
        )
        with self._workspace(job, planned.name), executor.session():
            output = CellOutput(self.output.folder, rule_files=self.output.rule_files)
            remove_folder(self.output.folder / planned.folder)
            done = run_steps(executor, setup.steps, output, planned.folder)
            stop_if_exhausted(done, output)
            if not done.ok:
                reason = f"its environment could not be set up: {done.findings[0].message}"
                return msgspec.structs.replace(
                    _blank(planned), status="failed", reason=reason, faults={"setup": reason}, log=done.stages[-1].log
                )
            result = run_suite(
                SuiteEnvironment(
                    executor, job.folders, {**setup.env, **toolchain.env}, (*setup.path, *toolchain.path), setup.python
                ),
                self.cell,
                planned.name,
                suite,
                cell_folder=self.output.folder,
                shard=(planned.shard, planned.shards),
                gpus=self._gpus,
                tests=self.selection.tests,
                probe_skips=self.selection.probe_skips,
                timings=self._timings(planned),
            )
        written = [*job.folders.values(), Folder(self.output.folder, writable=True)]
        if result.status == "failed" and (full := full_disk(written)):
            raise MachineError(f"Suite {planned.name} could not run to its end. {full}")
        result.required = planned.required
        return result

    @contextmanager
    def _workspace(self, job: Job, suite: str) -> Iterator[None]:
        tree = self._components[job.name].test_sources[suite]
        if not self.context.trees.has(tree):
            fetch(self.context.trees, Source(path=self.folder.source_archive(tree), tree=tree))
        with self.context.store.lock(job.root.name):
            remove_folder(job.folders["build"].path)
            job.make_folders()
            self.context.trees.checkout(tree, job.folders["src"].path)
            yield


def _blank(record: SuiteRecord) -> SuiteRecord:
    return SuiteRecord(
        name=record.name,
        component=record.component,
        status="not-run",
        shard=record.shard,
        shards=record.shards,
        required=record.required,
    )
