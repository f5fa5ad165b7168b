"""The stages from a prepared tree to audited artifacts: configure, build, audit. They are reused as one."""

import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from pipeline.executors.base import Executor
from pipeline.plan.cells import Cell
from pipeline.recipes import recipe_of
from pipeline.recipes.compiler_cache import take_statistics, with_compiler_cache
from pipeline.recipes.job import Job, step_inputs, workspace
from pipeline.record.folder import ARTIFACTS, INVENTORY, read_json, write_json
from pipeline.record.run import ComponentRecord
from pipeline.runtime.context import Context
from pipeline.runtime.exhaustion import stop_if_exhausted
from pipeline.runtime.steps import CellOutput, run_steps
from pipeline.sources.fetch import download
from pipeline.stages.incremental import bring_workspace_to, write_stamp
from pipeline.stages.preparing import Prepared, as_reused
from pipeline.store.digests import digest, file_digest
from pipeline.store.entries import Slot

_RECORD = "component.json"
_DECIDED_BY_INPUTS = {"link", "compile", "audit"}  # kinds of failure that the same inputs would bring again


@dataclass(frozen=True)
class Product:
    """What a component gives those that need it."""

    digest: str
    folder: Callable[[], Path]  # called only by a stage that really runs


def job_for(cache: Path, matrix: str, cell: Cell, name: str, commit: str | None = None, jobs: int = 1) -> Job:
    return Job(
        cell=cell,
        name=name,
        root=workspace(cache, matrix, cell.id, name),
        writable_source=recipe_of(cell.components[name]).builds_in_source,
        commit=commit,
        jobs=jobs,
    )


def product_of(context: Context, record: ComponentRecord, artifacts: Path) -> Product:
    tree = record.tree
    if tree and not record.artifacts:
        return Product(tree, lambda: context.shared_checkout(tree))
    return Product(digest([(file.path, file.sha256) for file in record.artifacts]), lambda: artifacts)


@dataclass(frozen=True)
class Compilation:
    context: Context
    executor: Executor
    job: Job
    prepared: Prepared
    needs: Mapping[str, Product]
    output: CellOutput
    for_baseline: bool = False
    earlier: Path | None = None  # a baseline's inventory, which only changes the order of compiling

    def run(self) -> Product | None:
        """Fills in the component's record. None if it failed."""
        record = self.prepared.record
        if not recipe_of(self.job.component).compiles:
            record.status = "passed"
            return product_of(self.context, record, self._folder)
        key = self.key
        with self.context.store.slot(key) as slot:
            built = self._reuse(slot) or (self._baseline_build(key) if self.for_baseline else self._build())
            entry = slot.entry or (self._store(slot, built) if built.status == "passed" else None)
        record.status, record.artifacts, record.compiler_cache = built.status, built.artifacts, built.compiler_cache
        record.stages += built.stages
        record.findings += built.findings
        return product_of(self.context, record, entry / ARTIFACTS) if entry else None

    @property
    def key(self) -> str:
        return self.context.key("build", self._settings(self.job), self._source, self.job.component.expect.model_dump())

    @property
    def _folder(self) -> Path:
        return self.output.folder / self.job.name

    @property
    def _source(self) -> str | None:
        source, is_file = self.prepared.record.source, recipe_of(self.job.component).source_is_artifact
        return source.sha256 if source and is_file else self.prepared.tree

    def _settings(self, job: Job) -> str:
        """Everything but the source that the artifacts depend on."""
        recipe = recipe_of(job.component)
        steps = step_inputs(recipe.configure(job) + recipe.build(job))
        needs = {name: product.digest for name, product in self.needs.items()}
        return digest(job.name, self.executor.identity, recipe.audited_targets(job), steps, needs)

    def _reuse(self, slot: Slot) -> ComponentRecord | None:
        if not (entry := slot.finished()):
            return None
        shutil.copytree(entry, self._folder, symlinks=True, dirs_exist_ok=True)
        (self._folder / _RECORD).unlink()
        built = read_json(entry / _RECORD, ComponentRecord)
        return msgspec.structs.replace(built, stages=as_reused(built.stages), compiler_cache={})

    def _store(self, slot: Slot, built: ComponentRecord) -> Path:
        draft = slot.draft()
        shutil.copytree(self._folder, draft, symlinks=True, dirs_exist_ok=True)
        write_json(draft / _RECORD, built)
        return slot.publish()

    def _baseline_build(self, key: str) -> ComponentRecord:
        """A baseline is there to be compared with, so its failure is kept, under a key that no other run reads."""
        rules = [file_digest(file) for file in self.output.rule_files]
        with self.context.store.slot(digest("failed baseline", key, rules)) as slot:
            if reused := self._reuse(slot):
                return reused
            built = self._build()
            if built.findings and {finding.kind for finding in built.findings} <= _DECIDED_BY_INPUTS:
                self._store(slot, built)
            return built

    def _build(self) -> ComponentRecord:
        from pipeline.inventory.collect import keep_inventory
        from pipeline.inventory.edited_first import edited_first
        from pipeline.stages.audit import inspect_build  # brings the readers of binaries and logs

        context, tree = self.context, self.prepared.tree
        job = replace(self.job, needs={name: product.folder() for name, product in self.needs.items()})
        recipe, files = recipe_of(job.component), context.trees.files(tree)
        configure, build = (
            [with_compiler_cache(step, job, context.store.root, files) for step in steps]
            for steps in (recipe.configure(job), recipe.build(job))
        )
        # Build trees hold absolute paths, which on the host are those of the needs' folders.
        places = [self.executor.locate(*folder) for folder in job.folders.items()]
        # The commit is in a wheel's version, but moving a pin must not cost the build tree.
        settings = digest(self._settings(replace(job, commit=None)), places)
        with context.store.lock(job.root.name), ExitStack() as on_leaving:
            bring_workspace_to(context.trees, job, tree, settings)
            if recipe.source_is_artifact:
                shutil.copy(download(job.component.source, store=context.store), job.folders["out"].path)
            with self.executor.session():
                done = run_steps(self.executor, configure, self.output, job.name)
                if done.ok:
                    on_leaving.callback(write_stamp, job, tree, settings)
                    first = edited_first(self.executor, job, self.earlier) if self.earlier else []
                    build[:0] = [with_compiler_cache(step, job, context.store.root, files) for step in first]
                    rest = run_steps(self.executor, build, self.output, job.name)
                    done.stages += rest.stages
                    done.findings = rest.findings
            built = ComponentRecord(
                name=job.name,
                recipe=job.component.recipe,
                status="passed" if done.ok else "failed",
                stages=done.stages,
                findings=done.findings,
                compiler_cache=take_statistics(job),
            )
            stop_if_exhausted(done, self.output, self.prepared.record)
            if any(stage.name == "build" and stage.status == "passed" for stage in done.stages) or done.ok:
                keep_inventory(self.executor, job, self.key, self._folder / INVENTORY)
            inspect_build(self.executor, job, built, self.output, self.prepared.diffs, files)
        return built
