"""`patches status`: each patch against the pin, or against any number of branches, with no build."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from pipeline.config.pins import Patch, Source
from pipeline.errors import BadInput, Exit
from pipeline.patches.applying import Conflict
from pipeline.patches.patching import conflict_finding, outcomes_of, verify_checksums
from pipeline.patches.placement import PatchOutcome, Target
from pipeline.patches.queues import CellQueue
from pipeline.record.findings import Finding
from pipeline.redaction import without_credentials
from pipeline.retries import Notify
from pipeline.sources.addresses import Address
from pipeline.sources.overrides import named_source, patches_from, repository_of
from pipeline.sources.remotes import UnknownCommit
from pipeline.sources.trees import Trees
from pipeline.text import suggestion

PIN = "pin"
NEEDS_HIPIFY = "it applies after hipify, which only a build runs; give --hipified FOLDER to check it against the pin"


class Row(Struct, kw_only=True):
    component: str
    patch: str
    ref: str
    commit: str | None
    cells: list[str]
    state: Literal["applies", "already-there", "conflict", "not-checked"]
    detail: str = ""
    conflicts: list[Conflict] = []


@dataclass(frozen=True)
class Status:
    rows: list[Row]
    findings: list[Finding]


def exit_status(states: Collection[str]) -> Exit:
    return Exit.FAILED if "conflict" in states else Exit.INCOMPLETE if "not-checked" in states else Exit.PASSED


@dataclass(frozen=True)
class _Column:
    queue: CellQueue
    ref: str
    source: Source


def patch_status(
    trees: Trees, queues: Sequence[CellQueue], refs: Sequence[str], hipified: Path | None, notify: Notify
) -> Status:
    verify_checksums(patch for queue in queues for patch in queue.component.patches)
    queues = [queue.resolved(trees, notify) for queue in queues if queue.component.patches]
    columns = [column for ref in dict.fromkeys(refs or [PIN]) for column in _columns(trees, queues, ref.strip())]
    with ThreadPoolExecutor(4) as pool:
        checked = list(pool.map(lambda c: trees.with_repair(lambda: _check(trees, c, hipified, notify)), columns))
    return Status([row for one in checked for row in one.rows], [f for one in checked for f in one.findings])


def in_no_cell(component: str, patch: str) -> Row:
    detail = "its 'when' matches no cell, so no build will apply it"
    return Row(component=component, patch=patch, ref=PIN, commit=None, cells=[], state="not-checked", detail=detail)


def _columns(trees: Trees, queues: Sequence[CellQueue], ref: str) -> list[_Column]:
    """The sources to check for one `--ref`. A plain ref applies to each component whose repository has it."""
    name, equals, value = ref.partition("=")
    if equals and "/" not in name:
        names = list(dict.fromkeys(queue.name for queue in queues))
        if name not in names:
            raise BadInput(f"--ref: no component '{name}' has patches{suggestion(name, names)}")
        queues, ref = [queue for queue in queues if queue.name == name], value
    if ref == PIN:
        return [_Column(queue, PIN, queue.component.source) for queue in queues]
    if "#" in ref:  # otherwise audio's patches would be tried on a fork of torch
        project = Address.of(ref.partition("#")[0]).name
        queues = [q for q in queues if Address.of(repository_of(q.component.source) or "").name == project] or queues
    columns, faults = [], []
    for queue in queues:
        try:
            columns.append(_Column(queue, without_credentials(ref), _source_at(trees, queue, ref)))
        except UnknownCommit as fault:
            faults.append(fault)
    if faults and not columns:
        raise faults[0]
    return columns


def _source_at(trees: Trees, queue: CellQueue, ref: str) -> Source:
    pinned = queue.component.source
    if "#" not in ref:
        if not (repository := repository_of(pinned)):
            raise UnknownCommit(f"the source of {queue.name} is not a repository; give --ref {queue.name}=URL#{ref}")
        ref = f"{repository}#{ref}"
    return named_source(trees, ref).model_copy(update={"submodules": pinned.submodules})


def _check(trees: Trees, column: _Column, hipified: Path | None, notify: Notify) -> Status:
    component, source = column.queue.component, column.source
    patches = component.patches if column.ref == PIN else patches_from(component, component.source.repository)
    before = [patch for patch in patches if patch.stage == "before-hipify"]
    after = [patch for patch in patches if patch.stage == "after-hipify"]
    target, applied = _before_hipify(trees, source, component.only, before, notify)
    if hipified and after and column.ref == PIN:
        applied += outcomes_of(target, trees.subset(hipified_tree(trees, hipified), component.only), after)
    outcomes = {patch.name: outcome for patch, outcome in applied}
    name, cells = column.queue.name, column.queue.cells
    rows = [_row(column, target, patch, outcomes.get(patch.name)) for patch in before + after]
    findings = [
        structs.replace(conflict_finding(patch, conflict), cells=cells, component=name, input=column.ref)
        for patch, outcome in applied
        for conflict in outcome.conflicts
    ]
    return Status(rows, findings)


def hipified_tree(trees: Trees, folder: Path) -> str:
    """Ignored files are included, because git ignores much of hipify's output."""
    if not folder.is_dir():
        raise BadInput("expected the folder of a source on which hipify has run", folder)
    return trees.whole_folder(folder)


def _before_hipify(
    trees: Trees, source: Source, only: Sequence[str], patches: Sequence[Patch], notify: Notify
) -> tuple[Target, list[tuple[Patch, PatchOutcome]]]:
    """Submodules are most of a download, so they are fetched only if a patch changes a file in one."""
    if source.repository and source.commit and not any(patch.submodule for patch in patches):
        top = Target.fetched(trees, source.model_copy(update={"submodules": False, "tree": None}), notify, only)
        applied, submodules = list(outcomes_of(top, top.record.tree, patches)), trees.submodules(source.commit)
        if not any(file.startswith(submodules) for _, outcome in applied for file in outcome.files):
            return replace(top, source=source), applied
    target = Target.fetched(trees, source, notify, only)
    return target, list(outcomes_of(target, target.record.tree, patches))


def _row(column: _Column, target: Target, patch: Patch, outcome: PatchOutcome | None) -> Row:
    row = Row(
        component=column.queue.name,
        patch=patch.name,
        ref=column.ref,
        commit=target.record.commit,
        cells=column.queue.cells,
        state="not-checked",
        detail=NEEDS_HIPIFY,
    )
    if outcome:
        row.state = "conflict" if outcome.conflicts else "already-there" if outcome.there else "applies"
        row.detail, row.conflicts = outcome.detail, outcome.conflicts
    return row
