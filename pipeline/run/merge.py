"""Merges runs of the same inputs into one. Their order makes no difference."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from pipeline.config.matrix import Matrix
from pipeline.errors import BadInput
from pipeline.files import copy_folder, write_atomically
from pipeline.plan.expand import plan_cells, requested
from pipeline.record.folder import ARTIFACTS, TIMINGS, Opened, RunFolder
from pipeline.record.reasons import DEFERRED, NOT_REPORTED
from pipeline.record.run import UNPATCHED, CellRecord, ComponentRecord, Run, component_names
from pipeline.record.suites import SuiteRecord
from pipeline.run.same_inputs import require_same_inputs, with_plainest_inputs
from pipeline.run.verdicts import compute_verdict
from pipeline.stages.planned import planned_cell
from pipeline.store.digests import checksum_file, digest
from pipeline.suites.results import by_suite
from pipeline.suites.verdicts import judge_shards

Part = TypeVar("Part", ComponentRecord, SuiteRecord)
_PRECEDENCE = {"not-run": 0, "passed": 1, "failed": 2}  # a second try that passes never hides a failure


def open_runs(folders: Iterable[RunFolder]) -> list[Opened]:
    """Opens the runs and sorts them by content, so that the order of the arguments never breaks a tie."""
    runs = _read(folders)
    runs.sort(key=lambda opened: (digest(msgspec.structs.replace(opened[1], unselected=[])), opened[0].path))
    (first_folder, first), *others = runs
    baseline = _baseline_of(first_folder, first)
    same = {first.inputs}
    for folder, run in others:
        if run.inputs not in same:
            require_same_inputs((first_folder, first), (folder, run))
            same.add(run.inputs)
        if _baseline_of(folder, run) != baseline:
            raise BadInput(f"cannot be merged with {first_folder.path}: the baselines differ", folder.path)
    return runs


def _read(folders: Iterable[RunFolder]) -> list[Opened]:
    """Reads the runs without their findings, promises and comparison, which are large and are computed again.

    Every job names all the other cells as unselected, so the runs share one list: the cells that all of them name.
    """
    runs: list[Opened] = []
    blank: list[Opened] = []  # killed at their start
    unselected: list[str] = []
    for folder in folders:
        run = msgspec.structs.replace(folder.read(), findings=[], promises=[], comparison=None, gate=None)
        if run.inputs:
            unselected[:] = filter(set(run.unselected).__contains__, unselected) if runs else run.unselected
            run.unselected = unselected
        (runs if run.inputs else blank).append((folder, run))
    return runs or blank


def _baseline_of(folder: RunFolder, run: Run) -> tuple[str | None, ...]:
    """Identifies a run's baseline. Its name is not enough, since two baselines can have the same folder name."""
    if run.baseline == UNPATCHED or not folder.baseline.record.exists():
        return (run.baseline,)
    baseline = folder.baseline.read()
    return run.baseline, baseline.inputs, baseline.started


def merge(runs: Sequence[Opened], matrix: Matrix, into: RunFolder, *, whole: bool = True) -> Run:
    """Every cell of the matrix is in the result, as not run if no run holds it; without `whole`, those are left out."""
    held = {cell.id for _, run in runs for cell in run.cells}
    cells = requested(plan_cells(matrix), component_names(*(run for _, run in runs)))
    planned = [planned_cell(matrix, cell, *NOT_REPORTED) for cell in cells if whole or cell.id in held]
    merged = _merge(runs, planned, into)
    if whole:
        merged.unselected = []
    copy_folder(with_plainest_inputs(runs)[0].matrix.parent, into.matrix.parent)
    for folder, _ in runs:
        for archive in folder.path.glob("sources/*.tar.gz"):
            if not (kept := into.path / "sources" / archive.name).exists():
                kept.parent.mkdir(exist_ok=True)
                shutil.copyfile(archive, kept)
                if checksum_file(archive).is_file():
                    shutil.copyfile(checksum_file(archive), checksum_file(kept))
    if baselines := _read(folder.baseline for folder, _ in runs if folder.baseline.record.exists()):
        known = {cell.id: cell for _, run in baselines for cell in run.cells}
        order = {cell.id: index for index, cell in enumerate(cells)}
        blanks = [_blank(known[name]) for name in sorted(known, key=lambda name: (order.get(name, len(order)), name))]
        into.baseline.write(compute_verdict(_merge(baselines, blanks, into.baseline)))
    return compute_verdict(merged)


def _blank(cell: CellRecord) -> CellRecord:
    return msgspec.structs.replace(cell, components=[], suites=[], toolchain=None)


def _merge(runs: Sequence[Opened], planned: list[CellRecord], into: RunFolder) -> Run:
    by_cell: dict[str, list[tuple[RunFolder, CellRecord]]] = defaultdict(list)
    for folder, run in runs:
        for cell in run.cells:
            by_cell[cell.id].append((folder, cell))
    earliest = min((run for _, run in runs), key=lambda run: (run.started, run.arguments))
    merged = Run(
        matrix=earliest.matrix,
        inputs=with_plainest_inputs(runs)[1].inputs,
        started=earliest.started,
        seconds=max(run.seconds for _, run in runs),
        arguments=earliest.arguments,
        baseline=earliest.baseline,
        unselected=sorted(earliest.unselected),
        cells=planned,
        superseded=any(run.superseded for _, run in runs),
        notes=sorted({note for _, run in runs for note in run.notes}),
    )
    into.write(compute_verdict(merged))
    for cell in planned:
        _merge_cell(cell, by_cell[cell.id], into)
    return merged


def _merge_cell(cell: CellRecord, copies: Sequence[tuple[RunFolder, CellRecord]], into: RunFolder) -> None:
    # A test job sends its copy of the build back without the artifacts, so on a tie the build job's is taken.
    copies = sorted(copies, key=lambda copy: -len(list(copy[0].cell(cell.id).glob(f"*/{ARTIFACTS}"))))
    components = {component.name: component for component in cell.components}
    candidates = [(component.name, component, folder) for folder, copy in copies for component in copy.components]
    for component, folder in _most_decisive(candidates):
        components[component.name] = component
        _copy(folder.component(cell.id, component.name), into.component(cell.id, component.name), without="suites")
    cell.components = list(components.values())

    suites = {suite.folder: suite for suite in cell.suites}
    results = [
        (suite.folder, suite, folder)
        for folder, copy in copies
        for suite in copy.suites
        if suite.status != "passed" or _ran_against(suite, copy, components)
    ]
    for suite, folder in _most_decisive(results):
        suites[suite.folder] = suite.not_run(NOT_REPORTED) if _left_to_others(suite) else suite
        _copy(folder.file(cell.id, suite.folder), into.file(cell.id, suite.folder))
    cell.suites = judge_shards(_without_unused_splits(list(suites.values())))
    for timings in [file for folder, _ in copies if (file := folder.file(cell.id, TIMINGS)).exists()][:1]:
        write_atomically(into.file(cell.id, TIMINGS), timings.read_bytes())
    cell.toolchain = min(filter(None, (copy.toolchain for _, copy in copies)), key=msgspec.json.encode, default=None)


def _without_unused_splits(suites: list[SuiteRecord]) -> list[SuiteRecord]:
    """Drops each split of a suite in which no shard ran. `test --shard` may split it differently from the matrix."""
    kept = []
    for shards in by_suite(suites).values():
        used = {shard.shards for shard in shards if shard.status != "not-run"} or {shards[0].shards}
        kept += sorted((shard for shard in shards if shard.shards in used), key=lambda s: (s.shards, s.shard))
    return kept


def _ran_against(suite: SuiteRecord, copy: CellRecord, kept: Mapping[str, ComponentRecord]) -> bool:
    """A pass counts only for the artifacts that it ran against: its component's, and any built before them."""
    for component in copy.components:
        if component.status == "passed" and _contents(component) != _contents(kept[component.name]):
            return False
        if component.name == suite.component:
            break
    return True


def _contents(component: ComponentRecord) -> object:
    return component.artifacts, component.manifest


def _left_to_others(part: ComponentRecord | SuiteRecord) -> bool:
    """Whether `--no-test`, `--shard` or an earlier merge left this work to another run."""
    return part.status == "not-run" and part.reason_code in {*DEFERRED, NOT_REPORTED.code}


def _most_decisive(candidates: Iterable[tuple[object, Part, RunFolder]]) -> list[tuple[Part, RunFolder]]:
    groups: dict[object, list[tuple[Part, RunFolder]]] = defaultdict(list)
    for key, part, folder in candidates:
        groups[key].append((part, folder))

    def precedence(candidate: tuple[Part, RunFolder]) -> tuple[int, bool, bytes]:
        part = candidate[0]
        # A test job's reason for not running a suite wins over the build job's `--no-test`.
        return _PRECEDENCE[part.status], not _left_to_others(part), msgspec.json.encode(part)

    return [max(group, key=precedence) for group in groups.values()]


def _copy(source: Path, destination: Path, without: str | None = None) -> None:
    def ignored(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if name == without and Path(folder) == source]

    if source.is_dir():
        copy_folder(source, destination, ignored)
