"""`release`: what a run that passed its gate can ship, with pip indexes, checksums, record and notes."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from pipeline.errors import BadInput
from pipeline.files import copy_folder
from pipeline.plan.cells import Cell
from pipeline.record.folder import RunFolder
from pipeline.record.run import CellRecord
from pipeline.release.gate import gated
from pipeline.release.gather import Gathered, gather
from pipeline.release.indexes import Index, plan_indexes
from pipeline.release.notes import InstallCommands, Shipped, release_notes
from pipeline.release.publish import applied, is_index, plan_changes
from pipeline.release.versions import Channel
from pipeline.report.view import View
from pipeline.store.digests import folder_digests

CHECKSUMS = "SHA256SUMS"
NOTES = "NOTES.md"
KEPT_NIGHTLIES = 30
_LOCK = ".rocm-pipeline.lock"


@dataclass(frozen=True)
class AssembledRelease:
    folder: Path
    files: list[Shipped]
    left_out: dict[str, str]  # why, by cell
    indexes: list[InstallCommands] = field(default_factory=list)
    expired: list[Path] = field(default_factory=list)  # the nightly wheels that left the folder of `--index`
    notes: list[str] = field(default_factory=list)


def release(
    folder: RunFolder,
    out: Path,
    *,
    channel: Channel | None = None,
    site: Path | None = None,
    url: str | None = None,
    keep_nightlies: int = KEPT_NIGHTLIES,
) -> AssembledRelease:
    """`out` appears whole, and is added to the indexes in `site`, or nothing changes. They are served at `url`."""
    out, site = out.resolve(), site and site.resolve()
    _check_folders(folder, out, site)
    run, cells = gated(folder)
    left_out = {record.id: why for record in run.cells if (why := _why_left_out(cells[record.id], record))}
    records = [record for record in run.cells if record.id not in left_out]
    if not any(part.artifacts for record in records for part in record.components):
        raise BadInput("there is nothing to release: no cell that may ship has an artifact", folder.path)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        draft, gathered = RunFolder(Path(scratch, "release")), Gathered()
        for record in records:
            gather(folder, run, cells[record.id], record, draft.path, channel, gathered)
        indexes = plan_indexes(gathered.wheels, cells)
        if not indexes and (site or channel):
            raise BadInput("the release has no wheel, so there is nothing to index or give a version", folder.path)
        with applied(plan_changes({draft.path / index.path: index for index in indexes}), link=True):
            draft.write(run)
        copy_folder(folder.matrix.parent, draft.matrix.parent)
        places = _places(site or out, indexes)
        # The notes travel with the release, so they name no folder of this machine.
        noted = _commands(places, site or out, url or "URL")
        notes = release_notes(View(run), gathered.files, left_out, noted, gathered.notes)
        (draft.path / NOTES).write_bytes(notes.encode())
        sums = "".join(f"{sha256}  {name}\n" for name, sha256 in folder_digests(draft.path).items())
        (draft.path / CHECKSUMS).write_bytes(sums.encode())
        with _added(site, places, keep_nightlies) if site else nullcontext(list[Path]()) as expired:
            if out.exists():
                out.rmdir()
            draft.path.rename(out)
    commands = _commands(places, site or out, url or (site or out).as_uri())
    return AssembledRelease(out, gathered.files, left_out, commands, expired, gathered.notes)


def _check_folders(folder: RunFolder, out: Path, site: Path | None) -> None:
    if out.exists() and any(out.iterdir()):
        raise BadInput("a release never replaces files; name a new or empty folder with --out", out)
    for flag, path in (("--out", out), ("--index", site)):
        if path and path.is_relative_to(folder.matrix.parent.resolve()):
            raise BadInput(f"a release cannot lie in the inputs that it copies; name another folder with {flag}", path)
    if site and site.exists() and not site.is_dir():
        raise BadInput("--index takes a folder, and this is a file", site)
    if site and site.is_relative_to(out):
        raise BadInput("--index cannot lie in --out, which has indexes of its own; name another folder", site)


def _places(site: Path, indexes: Sequence[Index]) -> dict[Path, Index]:
    if not is_index(site):
        return {site / index.path: index for index in indexes}
    if len(indexes) > 1:
        raise BadInput(f"this is a single index, and the release has {len(indexes)}; name a folder for them all", site)
    return {site: indexes[0]}


def _commands(places: Mapping[Path, Index], site: Path, url: str) -> list[InstallCommands]:
    urls = ("/".join([url.rstrip("/"), *place.relative_to(site).parts]) for place in places)
    return [
        InstallCommands([cell.id for cell in index.cells], index.path, index.install(at), index.install(at, uv=True))
        for index, at in zip(places.values(), urls, strict=True)
    ]


@contextmanager
def _added(site: Path, places: Mapping[Path, Index], keep_nightlies: int) -> Iterator[list[Path]]:
    plan_changes(places)  # refuses a collision before the folder and its lock file are made
    site.mkdir(parents=True, exist_ok=True)
    with FileLock(site / _LOCK):
        changes = plan_changes(places, keep_nightlies)
        with applied(changes):
            yield changes.expired


def _why_left_out(cell: Cell, record: CellRecord) -> str | None:
    if not cell.release:
        return cell.label or "the matrix says 'release: false'"
    built = {part.name for part in record.components if part.status == "passed"}
    return None if built >= cell.components.keys() else "it is optional, and was not built in full"
