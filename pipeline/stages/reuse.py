"""`--reuse`: takes a finished component from an earlier run. If it does not match, it is built, with a note."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from pipeline.errors import BadInput
from pipeline.record.folder import ARTIFACTS, RunFolder, read_json, write_json
from pipeline.record.run import ComponentRecord
from pipeline.stages.base import StageResult, Task
from pipeline.stages.host_files import host_files_changed
from pipeline.store.manifest import differences, manifest_of

_RECEIPT = "receipt.json"


class _Receipt(Struct):
    """A component's cache key and result, stored in the run so that `--reuse` can check them."""

    key: str
    result: StageResult
    files: dict[str, str]  # the manifest of all but the artifacts, whose manifest is in `result`


class _Unfit(Exception):
    pass


def write_receipt(task: Task, result: StageResult) -> None:
    write_json(task.folder / _RECEIPT, _Receipt(task.key, result, manifest_of(task.folder, without=ARTIFACTS)))


def from_earlier_run(task: Task) -> StageResult | None:
    """Copies the component's files into the task's folder."""
    for path in task.work.reuse:
        try:
            return _take(task, RunFolder.at(path))
        except (_Unfit, BadInput, OSError) as reason:
            task.work.notes.append(f"{task.name} was not reused from {path.name}: {reason}.")
    return None


def _take(task: Task, folder: RunFolder) -> StageResult:
    run = folder.read()
    parts = [(cell.id, part) for cell in run.cells for part in cell.components if part.name == task.name]
    reason = "its inputs or its toolchain differ" if parts else "that run has no such component"
    for cell, part in parts:
        place = folder.component(cell, part.name)
        if part.status != "passed" or part.tree != task.tree:
            continue
        if not (place / _RECEIPT).is_file():
            reason = "that run does not say which inputs it was built from"
        elif (receipt := read_json(place / _RECEIPT, _Receipt)).key == task.key:
            reason = next(_faults(place, part, receipt), "")
            if not reason:
                _copy(place, task.folder, receipt)
                receipt.result.reused_from = f"{folder.path.name}, started {run.started}"
                return receipt.result
    raise _Unfit(reason)


def _faults(place: Path, part: ComponentRecord, receipt: _Receipt) -> Iterator[str]:
    result = receipt.result
    if not result.ok or not result.manifest or (result.manifest, result.artifacts) != (part.manifest, part.artifacts):
        yield "its record is damaged"
    elif not (place / ARTIFACTS).is_dir() or (place / ARTIFACTS).is_symlink():
        yield "that run does not hold its artifacts"
    for path, how in differences(result.manifest or {}, place / ARTIFACTS, additions=True):
        yield f"it is damaged, as {path.relative_to(place).as_posix()} {how}"
    for path, how in differences(receipt.files, place, without=ARTIFACTS):
        yield f"it is damaged, as {path.relative_to(place).as_posix()} {how}"
    if host_files_changed(result.host_files):
        yield "files outside its source have changed"


def _copy(place: Path, destination: Path, receipt: _Receipt) -> None:
    """Takes only what was verified, with the modes that the build gave it."""
    artifacts = {f"{ARTIFACTS}/{path}": entry for path, entry in (receipt.result.manifest or {}).items()}
    for path, entry in (receipt.files | artifacts).items():
        kind, *rest = entry.split(" ")
        target = destination / path
        (target if kind == "folder" else target.parent).mkdir(parents=True, exist_ok=True)
        if kind != "folder":
            shutil.copyfile(place / path, target, follow_symlinks=False)
        if kind == "file":
            target.chmod(int(rest[0], 8) & 0o777)
