"""Reuses the result of stages whose inputs are the same. An entry holds the result and a copy of the task's folder."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from pipeline.record.folder import read_json, write_json
from pipeline.stages.base import Stage, StageResult, Task, as_reused
from pipeline.stages.host_files import host_files_changed
from pipeline.stages.reuse import from_earlier_run, write_receipt
from pipeline.store.digests import code_digest, digest, file_digest
from pipeline.store.entries import Slot

_RESULT = "result.json"
_FOLDER = "folder"
Outcome = tuple[StageResult, Path | None]  # with the entry's copy of the folder, if the result is in the cache


def cache_key(task: Task, stages: Sequence[Stage]) -> str | None:
    inputs = {stage.name: stage.inputs(task) for stage in stages if stage.applies(task)}
    if None in inputs.values():
        return None
    return digest(task.name, task.executor.identity, inputs, code_digest(with_suites=task.shard is not None))


def is_cached(task: Task, stages: Sequence[Stage]) -> bool:
    if not (key := cache_key(task, stages)):
        return False
    with task.context.store.slot(key) as slot:
        return bool(slot.finished())


def cached(task: Task, stages: Sequence[Stage], run: Callable[[], StageResult]) -> Outcome:
    if not (key := cache_key(task, stages)):
        return run(), None
    task.key = key
    if stages[0].phase != "prepare" and (task.shard or task.name not in task.work.cell.shared):
        return _through_store(task, stages, key, run)
    # A failure is not stored, so the cells of this command share it here.
    failures_kept = stages[0].phase == "build" and task.work.for_baseline
    (result, entry), folder = task.context.once(
        (key, failures_kept), lambda: (_through_store(task, stages, key, run), task.folder)
    )
    return (result, entry) if folder == task.folder else (_copied(task, result, entry or folder), entry)


def _through_store(task: Task, stages: Sequence[Stage], key: str, run: Callable[[], StageResult]) -> Outcome:
    is_build = stages[0].phase == "build"

    def make(slot: Slot, failure_slot: Slot | None) -> Outcome:
        earlier = from_earlier_run(task) if is_build else None
        result = replace(earlier, stages=as_reused(earlier.stages), compiler_cache={}) if earlier else run()
        if is_build and result.ok:
            write_receipt(task, result)
        place = slot if result.ok else failure_slot
        return result, _store(task, place, result) if place and all(s.is_repeatable(result) for s in stages) else None

    with task.context.store.slot(key) as slot:
        if found := _reuse(task, slot):
            return found
        if not task.work.for_baseline:
            return make(slot, None)
        # An unpatched baseline is expected to fail, so its failure is cached, under a key that no other run reads.
        rules = [file_digest(file) for file in task.work.output.rule_files]
        with task.context.store.slot(digest("failed baseline", key, rules)) as failure_slot:
            return _reuse(task, failure_slot) or make(slot, failure_slot)


def _reuse(task: Task, slot: Slot) -> Outcome | None:
    if not (entry := slot.finished()):
        return None
    result = read_json(entry / _RESULT, StageResult)
    if (result.tree and not task.context.trees.has(result.tree)) or host_files_changed(result.host_files):
        slot.discard()
        return None
    return _copied(task, result, entry / _FOLDER), entry / _FOLDER


def _copied(task: Task, result: StageResult, folder: Path) -> StageResult:
    shutil.copytree(folder, task.folder, symlinks=True, dirs_exist_ok=True)
    return replace(
        result,
        stages=as_reused(result.stages),
        suite=result.suite and structs.replace(result.suite, reused=True, seconds=0),
        compiler_cache={},
    )


def _store(task: Task, slot: Slot, result: StageResult) -> Path:
    draft = slot.draft()
    shutil.copytree(task.folder, draft / _FOLDER, symlinks=True)
    write_json(draft / _RESULT, result)
    return slot.publish() / _FOLDER
