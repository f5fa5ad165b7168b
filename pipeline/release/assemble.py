"""`release`: what a run that passed its gate can ship, with checksums, record and notes."""

import gzip
import os
import shutil
import tarfile
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.config.load import load_matrix
from pipeline.errors import BadInput, Exit, PipelineError, Problem
from pipeline.files import copy_folder
from pipeline.plan.cells import Cell
from pipeline.plan.expand import plan_cells, requested
from pipeline.record.folder import ARTIFACTS, RunFolder
from pipeline.record.run import CellRecord, ComponentRecord, Run, component_names
from pipeline.record.suites import SuiteRecord
from pipeline.release.notes import Shipped, release_notes
from pipeline.report.view import View
from pipeline.run.conclude import conclude
from pipeline.run.integrity import verify
from pipeline.store.digests import file_digest, folder_digests
from pipeline.suites.results import read_results

CHECKSUMS = "SHA256SUMS"
NOTES = "NOTES.md"
_MOST_REASONS = 20


class GateFailed(PipelineError):
    status = Exit.FAILED


class GateIncomplete(PipelineError):
    status = Exit.INCOMPLETE


@dataclass(frozen=True)
class Release:
    folder: Path
    files: list[Shipped]
    left_out: dict[str, str]  # why, by cell


def release(folder: RunFolder, out: Path) -> Release:
    """`out` appears whole or not at all."""
    if out.exists() and any(out.iterdir()):
        raise BadInput("a release never replaces files; name a new or empty folder with --out", out)
    if out.resolve().is_relative_to(folder.matrix.parent.resolve()):
        raise BadInput("a release cannot lie in the inputs that it copies; name another folder with --out", out)
    run, cells = _gated(folder)
    left_out = {record.id: why for record in run.cells if (why := _why_left_out(cells[record.id], record))}
    parts = [(cell.id, part) for cell in run.cells if cell.id not in left_out for part in cell.components]
    if not any(part.artifacts for _, part in parts):
        raise BadInput("there is nothing to release: no cell that may ship has an artifact", folder.path)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        draft = RunFolder(Path(scratch, "release"))
        files = [file for cell_id, part in parts for file in _gather(folder, cell_id, part, draft.path)]
        draft.write(run)
        copy_folder(folder.matrix.parent, draft.matrix.parent)
        (draft.path / NOTES).write_bytes(release_notes(View(run), files, left_out).encode())
        sums = "".join(f"{sha256}  {name}\n" for name, sha256 in folder_digests(draft.path).items())
        (draft.path / CHECKSUMS).write_bytes(sums.encode())
        if out.exists():
            out.rmdir()
        draft.path.rename(out)
    return Release(out.resolve(), files, left_out)


def _gated(folder: RunFolder) -> tuple[Run, dict[str, Cell]]:
    """The verdict in the record is not taken on trust: it is worked out again, as of today."""
    run = folder.read()
    verify(folder, run, run.cells)
    matrix = load_matrix(folder.matrix, check_paths=False)
    cells = {cell.id: cell for cell in requested(plan_cells(matrix), component_names(run))}
    if faults := [fault for record in run.cells for fault in _alterations(folder, record, cells.get(record.id))]:
        raise BadInput.of(faults[:_MOST_REASONS])
    run = conclude(folder, run, matrix, gate=True, save=os.access(folder.path, os.W_OK)).run
    reasons = run.gate or []
    if run.verdict == "failed":
        failed = [f"{cell.id} failed" for cell in run.cells if cell.verdict == "failed"]
        raise GateFailed.of(_problems("the run failed", [*(finding.message for finding in run.findings), *failed]))
    if run.verdict != "passed" or reasons:
        raise GateIncomplete.of(_problems("the run is incomplete", reasons))
    return run, cells


def _problems(outcome: str, reasons: Sequence[str]) -> list[Problem]:
    rest = [f"and {len(reasons) - _MOST_REASONS:,} more"] if len(reasons) > _MOST_REASONS else []
    return [Problem(text) for text in (f"nothing was released: {outcome}", *reasons[:_MOST_REASONS], *rest)]


def _alterations(folder: RunFolder, record: CellRecord, cell: Cell | None) -> Iterator[Problem]:
    if cell is None:
        yield Problem(f"the record has a cell {record.id}, which its matrix has not", str(folder.record))
    for part in record.components:
        if part.status == "passed" and any(stage.status == "failed" for stage in part.stages):
            yield Problem(f"{record.id}: {part.name} is recorded as passed, but a stage failed", str(folder.record))
    for suite in record.suites:
        if suite.status == "passed" and not _borne_out(folder, record.id, suite):
            yield Problem(f"{record.id}: the results of suite {suite.name} do not show a pass", str(folder.record))


def _borne_out(folder: RunFolder, cell_id: str, suite: SuiteRecord) -> bool:
    if suite.faults or not suite.results:
        return False
    tests = read_results(folder.file(cell_id, suite.results)).tests.values()
    return Counter(test.state for test in tests) == suite.counts and all(t.excuse for t in tests if t.state == "fail")


def _why_left_out(cell: Cell, record: CellRecord) -> str | None:
    if not cell.release:
        return cell.label or "the matrix says 'release: false'"
    built = {part.name for part in record.components if part.status == "passed"}
    return None if built >= cell.components.keys() else "it is optional, and was not built in full"


def _gather(folder: RunFolder, cell_id: str, part: ComponentRecord, release: Path) -> Iterator[Shipped]:
    """A folder for each cell, since wheels for different GPUs have the same name. Only recorded files are taken."""

    def place(name: str) -> Path:
        (release / cell_id).mkdir(parents=True, exist_ok=True)
        if (release / cell_id / name).exists():
            raise BadInput(f"cell {cell_id} made two files named {name}, and a release can hold only one")
        return release / cell_id / name

    files = [folder.file(cell_id, artifact.path) for artifact in part.artifacts]
    made = [shutil.copyfile(file, place(file.name)) for file in files if file.suffix == ".whl"]
    if files and not made:
        made = [_archive(folder.component(cell_id, part.name) / ARTIFACTS, part, files, place(f"{part.name}.tar.gz"))]
    for path in made:
        yield Shipped(f"{cell_id}/{path.name}", cell_id, part.name, file_digest(path), path.stat().st_size)


def _archive(root: Path, part: ComponentRecord, files: Sequence[Path], destination: Path) -> Path:
    """The whole tree that the manifest lists. The same tree gives the same bytes."""

    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo:
        mode = 0o755 if member.mode & 0o100 else 0o644
        return member.replace(mode=mode, mtime=0, uid=0, gid=0, uname="", gname="", deep=False)

    if part.manifest is None:  # release 204d1ca recorded no links, so those to its files are taken
        real = {file.resolve() for file in files}
        paths = [*files, *(path for path in root.rglob("*") if path.is_symlink() and path.resolve() in real)]
    else:
        paths = [root / path for path in part.manifest]
    with gzip.GzipFile(destination, "wb", mtime=0) as zipped, tarfile.open(fileobj=zipped, mode="w") as tar:
        for path in sorted(paths):
            tar.add(path, path.relative_to(root).as_posix(), recursive=False, filter=plain)
    return destination
