"""Copies a cell's artifacts into its folder of a release, with their versions and bills of materials."""

import gzip
import shutil
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.errors import BadInput
from pipeline.plan.cells import Cell
from pipeline.record.folder import ARTIFACTS, RunFolder
from pipeline.record.run import CellRecord, ComponentRecord, Run
from pipeline.release.indexes import ReleasedWheel
from pipeline.release.notes import Shipped
from pipeline.release.sbom import SBOM_SUFFIX, bill_of_materials
from pipeline.release.versions import Channel, relabel, renames_of
from pipeline.release.wheels import read_wheel
from pipeline.store.digests import file_digest


@dataclass
class Gathered:
    files: list[Shipped] = field(default_factory=list)
    wheels: list[ReleasedWheel] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def gather(
    folder: RunFolder, run: Run, cell: Cell, record: CellRecord, release: Path, channel: Channel | None, into: Gathered
) -> None:
    """Each cell has a folder, since wheels for different GPUs have the same name."""
    copies = {path: part for part in record.components for path in _copy(folder, cell.id, part, release / cell.id)}
    wheels = {path: wheel for path in copies if (wheel := read_wheel(path))}
    built = {path: wheel for path, wheel in wheels.items() if copies[path].recipe != "wheel"}
    existing = [wheel for path, wheel in wheels.items() if path not in built]
    renames = channel and renames_of(channel, run.started, list(built.values()), existing)
    for path, part in copies.items():
        tested = sha256 = file_digest(path)
        wheel, sbom = wheels.get(path), None
        if renames and path in built:
            path = relabel(built[path], renames)
            wheel, sha256 = read_wheel(path), file_digest(path)
        name = f"{cell.id}/{path.name}"
        if wheel:
            sbom = name + SBOM_SUFFIX
            (release / sbom).write_bytes(bill_of_materials(run, cell, record, part, wheel, sha256, tested))
            into.wheels.append(ReleasedWheel(wheel, sha256, release / sbom, cell, part.name))
        elif path.suffix == ".whl":
            into.notes.append(f"{name} is in no index: its name or its METADATA is not a valid wheel's.")
        into.files.append(Shipped(name, cell.id, part.name, sha256, path.stat().st_size, sbom))


def _copy(folder: RunFolder, cell_id: str, part: ComponentRecord, target: Path) -> list[Path]:
    """Only recorded files are taken."""

    def place(name: str) -> Path:
        target.mkdir(parents=True, exist_ok=True)
        if (target / name).exists():
            raise BadInput(f"cell {cell_id} made two files named {name}, and a release can hold only one")
        return target / name

    files = [folder.file(cell_id, artifact.path) for artifact in part.artifacts]
    made = [shutil.copyfile(file, place(file.name)) for file in files if file.suffix == ".whl"]
    if files and not made:
        return [_archive(folder.component(cell_id, part.name) / ARTIFACTS, part, files, place(f"{part.name}.tar.gz"))]
    return made


def _archive(root: Path, part: ComponentRecord, files: Sequence[Path], destination: Path) -> Path:
    """The whole tree that the manifest lists. The same tree gives the same bytes."""

    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo:
        mode = 0o755 if member.mode & 0o100 else 0o644
        return member.replace(mode=mode, mtime=0, uid=0, gid=0, uname="", gname="", deep=False)

    if part.manifest is None:  # release 204d1ca recorded no links, so those to its files are taken
        real = {file.resolve() for file in files}
        paths = [*files, *(path for path in root.rglob("*") if path.is_symlink() and path.resolve() in real)]
    else:
        implied = {path.rpartition("/")[0] for path in part.manifest}  # folders that are not empty
        paths = [root / path for path in part.manifest.keys() - implied]
    with gzip.GzipFile(destination, "wb", mtime=0) as zipped, tarfile.open(fileobj=zipped, mode="w") as tar:
        for path in sorted(paths):
            tar.add(path, path.relative_to(root).as_posix(), recursive=False, filter=plain)
    return destination
