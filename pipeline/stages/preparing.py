"""The stages before any compiler: fetch, patch, hipify, patch. Cells with the same inputs share each one."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec

from pipeline.config.matrix import Component
from pipeline.executors.base import Executor
from pipeline.patches.patching import apply_patches
from pipeline.plan.cells import Cell
from pipeline.recipes import recipe_of
from pipeline.recipes.job import Job, step_inputs, workspace
from pipeline.record.folder import read_json, write_json
from pipeline.record.run import ComponentRecord, StageRecord
from pipeline.record.sources import SourceRecord
from pipeline.runtime.context import Context
from pipeline.runtime.exhaustion import stop_if_exhausted
from pipeline.runtime.steps import CellOutput, StepResults, run_steps
from pipeline.sources.fetch import fetch
from pipeline.stages.rehipify import Rehipify


@dataclass
class Prepared:
    """A component of a cell on its way through the stages. Its status is not-run until it fails or is built."""

    record: ComponentRecord
    diffs: list[tuple[str, str]] = field(default_factory=list)  # of each applied patch, by name
    untranslated: str = ""  # the tree that hipify starts from

    @property
    def tree(self) -> str:
        assert self.record.tree, "the source has not been fetched"
        return self.record.tree


class _Hipified(msgspec.Struct):
    tree: str | None
    done: StepResults
    logs: dict[str, bytes]


def fetched(context: Context, component: Component) -> SourceRecord:
    def work() -> SourceRecord:
        return fetch(context.trees, component.source, only=component.only, notify=context.notify)

    return context.once(("fetch", repr(component.source), tuple(component.only)), work)


def fetch_stage(context: Context, component: Component, prepared: Prepared) -> None:
    began = time.monotonic()
    prepared.record.source = fetched(context, component)
    prepared.record.tree = prepared.untranslated = prepared.record.source.tree
    prepared.record.stages.append(StageRecord(name="fetch", seconds=round(time.monotonic() - began, 3)))


def patch_stage(context: Context, component: Component, prepared: Prepared, stage: str) -> None:
    patches = [patch for patch in component.patches if patch.stage == stage]
    record, source, began = prepared.record, prepared.record.source, time.monotonic()
    if not patches or source is None or record.status == "failed":
        return
    key = ("patch", prepared.tree, source.commit, repr(patches))
    work = partial(apply_patches, context.trees, component.source, source, prepared.tree, patches)
    patched = context.once(key, lambda: work(only=component.only, notify=context.notify))
    record.tree = patched.tree
    if stage == "before-hipify":
        prepared.untranslated = patched.tree
    record.patches += patched.records
    prepared.diffs += patched.diffs
    name = "patch" if stage == "before-hipify" else "patch-hipified"
    done = StageRecord(name=name, seconds=round(time.monotonic() - began, 3))
    _note(record, StepResults([done], list(patched.findings)))
    if patched.findings:
        done.status = record.status = "failed"


def hipify_stage(
    context: Context, executor: Executor, cell: Cell, name: str, prepared: Mapping[str, Prepared], output: CellOutput
) -> None:
    if not (found := hipified(context, executor, cell, name, prepared, output)):
        return
    (result, ran_at), record = found, prepared[name].record
    for log, content in result.logs.items():
        (output.folder / log).parent.mkdir(parents=True, exist_ok=True)
        (output.folder / log).write_bytes(content)
    done = result.done
    stop_if_exhausted(done, output, record)
    _note(record, done if ran_at == output.folder else StepResults(as_reused(done.stages), done.findings))
    record.tree = result.tree or record.tree


def hipified(
    context: Context, executor: Executor, cell: Cell, name: str, prepared: Mapping[str, Prepared], output: CellOutput
) -> tuple[_Hipified, Path | None] | None:
    """The translation, and the folder of the cell that ran it. It changes no record, and waits for no other's."""
    component, tree = cell.components[name], prepared[name].untranslated

    def job(folders: Mapping[str, Path]) -> Job:
        root = workspace(context.store.root, "hipify", name)
        return Job(cell=cell, name=name, root=root, needs=folders, writable_source=True)

    if not (steps := recipe_of(component).hipify(job({}))):
        return None
    offered = {need: recipe_of(cell.components[need]).translator for need in component.needs}
    needs = {need: context.subset(prepared[need].untranslated, globs) for need, globs in offered.items() if globs}
    key = context.key("hipify", name, executor.identity, tree, needs, step_inputs(steps))

    def translate() -> tuple[_Hipified, Path | None]:
        with context.store.slot(key) as slot:
            if entry := slot.finished():
                stored = read_json(entry / "hipified.json", _Hipified)
                if stored.tree and context.trees.has(stored.tree):
                    return stored, None
                slot.discard()
            folders = {need: context.shared_checkout(part) for need, part in needs.items()}
            result = _translate(context, executor, job(folders), tree, output)
            if result.tree:
                write_json(slot.draft() / "hipified.json", result)
                slot.publish()
            return result, output.folder

    result, ran_at = context.once(key, translate)
    if result.tree:
        context.trees.made_by(result.tree, Rehipify(context, executor, job({}), tree, needs, result.tree))
    return result, ran_at


def as_reused(stages: list[StageRecord]) -> list[StageRecord]:
    return [msgspec.structs.replace(stage, reused=True, seconds=0) for stage in stages]


def _translate(context: Context, executor: Executor, job: Job, tree: str, output: CellOutput) -> _Hipified:
    with context.store.lock(job.root.name):
        job.make_folders()
        context.trees.checkout(tree, job.folders["src"].path)
        with executor.session():
            done = run_steps(executor, recipe_of(job.component).hipify(job), output, job.name)
        translated = context.trees.snapshot(job.folders["src"].path) if done.ok else None
        if translated and not recipe_of(job.component).compiles:
            context.share_checkout(translated, job.root)
    logs = {stage.log: (output.folder / stage.log).read_bytes() for stage in done.stages if stage.log}
    return _Hipified(translated, done, logs)


def _note(record: ComponentRecord, done: StepResults) -> None:
    record.stages += done.stages
    record.findings += done.findings
    if not done.ok:
        record.status = "failed"
