"""The stages from a prepared tree to audited artifacts: configure, build, audit. They are reused as one."""

import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from pipeline.build.compiler_cache import take_statistics, with_compiler_cache
from pipeline.build.incremental import bring_workspace_to, seal
from pipeline.build.job import Job, step_inputs, workspace
from pipeline.build.preparing import Prepared, as_reused
from pipeline.build.recipes import recipe_of
from pipeline.build.starving import stop_if_starved
from pipeline.build.stepping import Site, run_steps
from pipeline.build.workshop import Workshop
from pipeline.executors.base import Executor
from pipeline.plan.cells import Cell
from pipeline.record.folder import ARTIFACTS, INVENTORY, read_json, write_json
from pipeline.record.run import ComponentRecord
from pipeline.sources.fetch import download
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


def product_of(shop: Workshop, record: ComponentRecord, artifacts: Path) -> Product:
    tree = record.tree
    if tree and not record.artifacts:
        return Product(tree, lambda: shop.shared_checkout(tree))
    return Product(digest([(file.path, file.sha256) for file in record.artifacts]), lambda: artifacts)


@dataclass(frozen=True)
class Compilation:
    shop: Workshop
    executor: Executor
    job: Job
    prepared: Prepared
    needs: Mapping[str, Product]
    site: Site
    for_baseline: bool = False
    earlier: Path | None = None  # a baseline's inventory, which only changes the order of compiling

    def run(self) -> Product | None:
        """Fills in the component's record. None if it failed."""
        record = self.prepared.record
        if not recipe_of(self.job.component).compiles:
            record.status = "passed"
            return product_of(self.shop, record, self._folder)
        key = self.key
        with self.shop.store.slot(key) as slot:
            built = self._reuse(slot) or (self._baseline_build(key) if self.for_baseline else self._build())
            entry = slot.entry or (self._store(slot, built) if built.status == "passed" else None)
        record.status, record.artifacts, record.compiler_cache = built.status, built.artifacts, built.compiler_cache
        record.stages += built.stages
        record.findings += built.findings
        return product_of(self.shop, record, entry / ARTIFACTS) if entry else None

    @property
    def key(self) -> str:
        return self.shop.key("build", self._settings(self.job), self._source, self.job.component.expect.model_dump())

    @property
    def _folder(self) -> Path:
        return self.site.folder / self.job.name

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
        rules = [file_digest(file) for file in self.site.rule_files]
        with self.shop.store.slot(digest("failed baseline", key, rules)) as slot:
            if reused := self._reuse(slot):
                return reused
            built = self._build()
            if built.findings and {finding.kind for finding in built.findings} <= _DECIDED_BY_INPUTS:
                self._store(slot, built)
            return built

    def _build(self) -> ComponentRecord:
        from pipeline.build.inspecting import inspect_build  # brings the readers of binaries and logs
        from pipeline.build.inventory.edited_first import edited_first
        from pipeline.build.inventory.taking import keep_inventory

        shop, tree = self.shop, self.prepared.tree
        job = replace(self.job, needs={name: product.folder() for name, product in self.needs.items()})
        recipe, files = recipe_of(job.component), shop.trees.files(tree)
        configure, build = (
            [with_compiler_cache(step, job, shop.store.root, files) for step in steps]
            for steps in (recipe.configure(job), recipe.build(job))
        )
        # Build trees hold absolute paths, which on the host are those of the needs' folders.
        places = [self.executor.locate(*folder) for folder in job.folders.items()]
        # The commit is in a wheel's version, but moving a pin must not cost the build tree.
        settings = digest(self._settings(replace(job, commit=None)), places)
        with shop.store.lock(job.root.name), ExitStack() as on_leaving:
            bring_workspace_to(shop.trees, job, tree, settings)
            if recipe.source_is_artifact:
                shutil.copy(download(job.component.source, store=shop.store), job.folders["out"].path)
            with self.executor.session():
                done = run_steps(self.executor, configure, self.site, job.name)
                if done.ok:
                    on_leaving.callback(seal, job, tree, settings)
                    first = edited_first(self.executor, job, self.earlier) if self.earlier else []
                    build[:0] = [with_compiler_cache(step, job, shop.store.root, files) for step in first]
                    rest = run_steps(self.executor, build, self.site, job.name)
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
            stop_if_starved(done, self.site, self.prepared.record)
            if any(stage.name == "build" and stage.status == "passed" for stage in done.stages) or done.ok:
                keep_inventory(self.executor, job, self.key, self._folder / INVENTORY)
            inspect_build(self.executor, job, built, self.site, self.prepared.diffs, files)
        return built
