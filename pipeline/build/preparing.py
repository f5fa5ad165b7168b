"""The stages before any compiler: fetch, patch, hipify, patch. Cells with the same inputs share each one."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec

from pipeline.build.job import Job, step_inputs, workspace
from pipeline.build.recipes import recipe_of
from pipeline.build.restoring import Rehipify
from pipeline.build.starving import stop_if_starved
from pipeline.build.stepping import Site, Stepped, run_steps
from pipeline.build.workshop import Workshop
from pipeline.config.matrix import Component
from pipeline.executors.base import Executor
from pipeline.plan.cells import Cell
from pipeline.record.folder import read_json, write_json
from pipeline.record.run import ComponentRecord, StageRecord
from pipeline.record.sources import SourceRecord
from pipeline.sources.fetch import fetch
from pipeline.sources.patching import apply_patches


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
    done: Stepped
    logs: dict[str, bytes]


def fetched(shop: Workshop, component: Component) -> SourceRecord:
    def work() -> SourceRecord:
        return fetch(shop.trees, component.source, only=component.only, notify=shop.notify)

    return shop.once(("fetch", repr(component.source), tuple(component.only)), work)


def fetch_stage(shop: Workshop, component: Component, prepared: Prepared) -> None:
    began = time.monotonic()
    prepared.record.source = fetched(shop, component)
    prepared.record.tree = prepared.untranslated = prepared.record.source.tree
    prepared.record.stages.append(StageRecord(name="fetch", seconds=round(time.monotonic() - began, 3)))


def patch_stage(shop: Workshop, component: Component, prepared: Prepared, stage: str) -> None:
    patches = [patch for patch in component.patches if patch.stage == stage]
    record, source, began = prepared.record, prepared.record.source, time.monotonic()
    if not patches or source is None or record.status == "failed":
        return
    key = ("patch", prepared.tree, source.commit, repr(patches))
    work = partial(apply_patches, shop.trees, component.source, source, prepared.tree, patches)
    patched = shop.once(key, lambda: work(only=component.only, notify=shop.notify))
    record.tree = patched.tree
    if stage == "before-hipify":
        prepared.untranslated = patched.tree
    record.patches += patched.records
    prepared.diffs += patched.diffs
    name = "patch" if stage == "before-hipify" else "patch-hipified"
    done = StageRecord(name=name, seconds=round(time.monotonic() - began, 3))
    _note(record, Stepped([done], list(patched.findings)))
    if patched.findings:
        done.status = record.status = "failed"


def hipify_stage(
    shop: Workshop, executor: Executor, cell: Cell, name: str, prepared: Mapping[str, Prepared], site: Site
) -> None:
    if not (found := hipified(shop, executor, cell, name, prepared, site)):
        return
    (result, ran_at), record = found, prepared[name].record
    for log, content in result.logs.items():
        (site.folder / log).parent.mkdir(parents=True, exist_ok=True)
        (site.folder / log).write_bytes(content)
    done = result.done
    stop_if_starved(done, site, record)
    _note(record, done if ran_at == site.folder else Stepped(as_reused(done.stages), done.findings))
    record.tree = result.tree or record.tree


def hipified(
    shop: Workshop, executor: Executor, cell: Cell, name: str, prepared: Mapping[str, Prepared], site: Site
) -> tuple[_Hipified, Path | None] | None:
    """The translation, and the folder of the cell that ran it. It changes no record, and waits for no other's."""
    component, tree = cell.components[name], prepared[name].untranslated

    def job(folders: Mapping[str, Path]) -> Job:
        root = workspace(shop.store.root, "hipify", name)
        return Job(cell=cell, name=name, root=root, needs=folders, writable_source=True)

    if not (steps := recipe_of(component).hipify(job({}))):
        return None
    offered = {need: recipe_of(cell.components[need]).translator for need in component.needs}
    needs = {need: shop.subset(prepared[need].untranslated, globs) for need, globs in offered.items() if globs}
    key = shop.key("hipify", name, executor.identity, tree, needs, step_inputs(steps))

    def translate() -> tuple[_Hipified, Path | None]:
        with shop.store.slot(key) as slot:
            if entry := slot.finished():
                stored = read_json(entry / "hipified.json", _Hipified)
                if stored.tree and shop.trees.has(stored.tree):
                    return stored, None
                slot.discard()
            folders = {need: shop.shared_checkout(part) for need, part in needs.items()}
            result = _translate(shop, executor, job(folders), tree, site)
            if result.tree:
                write_json(slot.draft() / "hipified.json", result)
                slot.publish()
            return result, site.folder

    result, ran_at = shop.once(key, translate)
    if result.tree:
        shop.trees.made_by(result.tree, Rehipify(shop, executor, job({}), tree, needs, result.tree))
    return result, ran_at


def as_reused(stages: list[StageRecord]) -> list[StageRecord]:
    return [msgspec.structs.replace(stage, reused=True, seconds=0) for stage in stages]


def _translate(shop: Workshop, executor: Executor, job: Job, tree: str, site: Site) -> _Hipified:
    with shop.store.lock(job.root.name):
        job.make_folders()
        shop.trees.checkout(tree, job.folders["src"].path)
        with executor.session():
            done = run_steps(executor, recipe_of(job.component).hipify(job), site, job.name)
        translated = shop.trees.snapshot(job.folders["src"].path) if done.ok else None
        if translated and not recipe_of(job.component).compiles:
            shop.share_checkout(translated, job.root)
    logs = {stage.log: (site.folder / stage.log).read_bytes() for stage in done.stages if stage.log}
    return _Hipified(translated, done, logs)


def _note(record: ComponentRecord, done: Stepped) -> None:
    record.stages += done.stages
    record.findings += done.findings
    if not done.ok:
        record.status = "failed"
