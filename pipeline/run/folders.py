"""Making the folder of a new run, and giving it its baseline."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from pipeline.errors import BadInput, MachineError
from pipeline.files import copy_folder
from pipeline.plan.cells import Cell
from pipeline.record.folder import ARTIFACTS, INVENTORY, KEPT_FILES, RUN_PARTS, RunFolder
from pipeline.run.verdicts import compute_verdict
from pipeline.store.digests import digest
from pipeline.store.entries import Store, remove_folder

DEFAULT_PARENT = Path("rocm-runs")


def sole_writer(store: Store, run: Path | None) -> AbstractContextManager[None]:
    """Commands that write to one run take turns."""
    return store.lock(f"run-{digest(ascii(str(run.resolve())))[:24]}") if run else nullcontext()


def new_run_folder(
    out: Path | None, name: str, reading: Sequence[RunFolder] = (), inputs: Iterable[Path] = ()
) -> RunFolder:
    """`out` may hold an earlier run, which is replaced. Nothing else is ever removed."""
    if out is None:
        try:
            return RunFolder(_unused_folder(name))
        except OSError as error:
            message = f"the run cannot be written here: {error.strerror}. Name another folder with --out"
            raise MachineError(message, DEFAULT_PARENT.absolute()) from error
    folder = supersede(out, reading, inputs)
    for part in RUN_PARTS:
        remove_folder(folder.path / part)
    folder.path.mkdir(parents=True, exist_ok=True)
    return folder


def supersede(out: Path, reading: Sequence[RunFolder] = (), inputs: Iterable[Path] = ()) -> RunFolder:
    """Makes an earlier run in `out` read as incomplete. Its results stay until a new run takes the folder."""
    folder = RunFolder(out.resolve())
    if any(other.path.is_relative_to(folder.path) for other in reading):
        raise BadInput("--out would replace a run that this command reads; name another folder", out)
    taken = [part for part in RUN_PARTS if (folder.path / part).exists()]
    for file in inputs:
        if any(file.resolve().is_relative_to(folder.path / part) for part in taken):
            raise BadInput("--out would replace this input of the build; name another folder", file)
    try:
        earlier = folder.read() if taken else None
    except (BadInput, FileNotFoundError):  # other programs write files called run.json too
        raise BadInput(f"--out holds '{taken[0]}' but is not a run; name an empty folder", out) from None
    if earlier and not earlier.superseded:
        earlier.superseded = True
        earlier.notes.append("A later build was started in this folder and did not finish, so these results are stale.")
        folder.write(compute_verdict(earlier))
        for report in ("report.html", "report.md"):
            remove_folder(folder.path / report)
    return folder


def latest_run() -> RunFolder:
    records = list(DEFAULT_PARENT.glob("*/run.json"))
    if not records:
        raise BadInput(f"there is no run in {DEFAULT_PARENT.resolve()}; name one")
    return RunFolder.at(max(records, key=lambda record: record.stat().st_mtime))


def _unused_folder(name: str) -> Path:
    stem = f"{name}-{datetime.now(UTC):%Y%m%d-%H%M%S}"
    DEFAULT_PARENT.mkdir(exist_ok=True)
    (DEFAULT_PARENT / ".gitignore").write_text("*\n")  # else runs would become part of a `--source .`
    path, number = DEFAULT_PARENT / stem, 1
    while True:
        try:
            path.mkdir()
            return path.resolve()
        except FileExistsError:
            number += 1
            path = DEFAULT_PARENT / f"{stem}-{number}"


def copy_baseline(baseline: RunFolder, into: RunFolder, cells: Sequence[Cell]) -> None:
    """Copies what the comparison needs, so that the run can be merged and reported without the original."""
    run = baseline.read()
    wanted = [dict(cell.axes) for cell in cells]
    kept = [cell for cell in run.cells if cell.axes in wanted]
    for cell in kept:
        if baseline.cell(cell.id).is_dir():
            ignored = shutil.ignore_patterns(ARTIFACTS, INVENTORY, KEPT_FILES)
            copy_folder(baseline.cell(cell.id), into.baseline.cell(cell.id), ignored)
    into.baseline.write(msgspec.structs.replace(run, cells=kept, comparison=None, baseline=None, promises=[]))
