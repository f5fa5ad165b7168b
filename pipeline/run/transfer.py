"""Passes runs between CI jobs as tar files, since an Actions artifact keeps no modes, links or hidden files."""

import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from itertools import islice
from pathlib import Path, PurePosixPath

from msgspec import structs

from pipeline.errors import BadInput
from pipeline.files import atomic_path
from pipeline.record.folder import ARTIFACTS, RunFolder
from pipeline.record.run import CellRecord
from pipeline.retries import Notify
from pipeline.run.integrity import SELECTED_TESTS, verify
from pipeline.store.manifest import links_of

HISTORY = "history.db"
MAX_DEPTH = 100  # of the folders in a packed run
MAX_RUNS_TRIED = 20  # successful runs that are searched for the artifact
# tarfile raises KeyError for a hard link to nothing, and lets the errors of dates and decompressors through.
_DAMAGE = (tarfile.TarError, EOFError, KeyError, ValueError, OverflowError, zlib.error, lzma.LZMAError)


def pack(folder: RunFolder, archive: Path, *, artifacts: bool) -> None:
    """The file appears whole or not at all."""

    def wanted(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        parts = PurePosixPath(member.name).parts
        inside = parts[1:] if parts[:1] == ("baseline",) else parts
        is_artifacts = inside[:1] == ("cells",) and inside[3:] == (ARTIFACTS,)
        return None if is_artifacts and not artifacts else member

    if archive.resolve().is_relative_to(folder.path):
        raise BadInput("the archive cannot lie in the run that it holds; name a file outside it", archive)
    _verify(folder, artifacts=artifacts)
    with atomic_path(archive) as draft, tarfile.open(draft, "w") as tar:
        tar.add(folder.path, ".", filter=wanted)


def _verify(folder: RunFolder, *, artifacts: bool = True) -> None:
    """A run may travel without its artifacts. One killed at its start has no inputs, nor has `RUN/selected`."""
    run = folder.read()
    if run.inputs and not run.inputs.endswith(SELECTED_TESTS):
        verify(folder, run, [_present_parts(folder, cell) for cell in run.cells] if artifacts else [])


def _present_parts(folder: RunFolder, cell: CellRecord) -> CellRecord:
    parts = [part for part in cell.components if (folder.component(cell.id, part.name) / ARTIFACTS).exists()]
    return structs.replace(cell, components=parts)


def _restore_links(folder: RunFolder, left_out: set[str]) -> set[str]:
    """An artifact may link to a path of the toolchain. Such links are made last, so nothing is written through one."""
    for cell in folder.read().cells:
        for part in cell.components:
            for path, target in links_of(part.manifest or {}).items():
                inside = PurePosixPath(part.name, ARTIFACTS, path)
                if (name := f"cells/{cell.id}/{inside}") in left_out:
                    (folder.file(cell.id, str(inside.parent)) / inside.name).symlink_to(target)
                    left_out.remove(name)
    return left_out


def find_archives(paths: Sequence[Path]) -> list[Path]:
    archives = [found for path in paths for found in (sorted(path.rglob("*.tar")) if path.is_dir() else [path])]
    if not archives or not all(path.exists() for path in paths):
        missing = next((path for path in paths if not path.exists()), paths[0])
        raise BadInput("no packed run is here; if a job was to send one, its log says why it did not", missing)
    return list(dict.fromkeys(archives))


def unpack(archives: Sequence[Path], out: Path, notify: Notify) -> list[RunFolder]:
    """Unpacks each archive into a new folder under `out` that is named after it."""
    return [_unpack(archive, out / archive.stem, notify) for archive in archives]


def unpack_as_one(archives: Sequence[Path], out: Path, notify: Notify) -> RunFolder:
    """Merges a packed build and its earlier test jobs into one run that can be tested further."""
    if len(archives) == 1:
        return _unpack(archives[0], out, notify)
    from pipeline.config.load import load_matrix
    from pipeline.run.merge import merge, open_runs

    _refuse_if_taken(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        runs = open_runs(_unpack(archive, Path(scratch, str(n)), notify) for n, archive in enumerate(archives))
        folder = RunFolder(out.resolve())
        folder.write(merge(runs, load_matrix(runs[0][0].matrix, check_paths=False), folder, whole=False))
    return folder


def _refuse_if_taken(destination: Path) -> None:
    if destination.exists() and any(destination.iterdir()):
        raise BadInput("a run cannot be unpacked into a folder that is not empty; name another", destination)


def _unpack(archive: Path, destination: Path, notify: Notify) -> RunFolder:
    left_out: set[str] = set()

    def safe(member: tarfile.TarInfo, root: str) -> tarfile.TarInfo | None:
        if max(member.name.count("/"), member.linkname.count("/")) > MAX_DEPTH:
            raise tarfile.TarError(f"its folders are nested more than {MAX_DEPTH} deep")
        try:
            return tarfile.data_filter(member, root)
        except (tarfile.AbsoluteLinkError, tarfile.LinkOutsideDestinationError, tarfile.SpecialFileError):
            left_out.add(str(PurePosixPath(member.name)))
            return None

    _refuse_if_taken(destination)
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent) as scratch:
        draft = RunFolder(Path(scratch, "run"))
        try:
            with tarfile.open(archive) as tar:
                tar.extractall(draft.path, filter=safe)
        except _DAMAGE as error:
            raise BadInput(f"not a packed run, or a damaged one: {str(error).splitlines()[0]}", archive) from error
        if not draft.record.is_file():
            raise BadInput("not a packed run: it has no run.json", archive)
        for name in sorted(_restore_links(draft, left_out)):
            notify(f"{archive.name}: left out {name}, which is a device or a link that leads out of the run")
        _verify(draft)
        if destination.exists():
            destination.rmdir()
        draft.path.rename(destination)
    return RunFolder.at(destination)


def fetch_last_good(
    repository: str, workflow: str, branch: str, artifact: str, out: Path, notify: Notify
) -> Path | None:
    """Downloads the packed run into `out`, named after its workflow run. Without one, says why and returns None."""
    from pipeline.sources import github
    from pipeline.sources.github_api import NotFound

    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        missing: list[NotFound] = []
        try:
            for run in islice(github.successful_runs(repository, workflow, branch), MAX_RUNS_TRIED):
                try:
                    download = github.download_artifact(repository, run.id, artifact, Path(scratch, "artifact.zip"))
                    break
                except NotFound as error:  # it expired, or the run passed without building
                    missing.append(error)
            else:
                raise missing[0] if missing else NotFound(f"{workflow} has not yet passed on {branch}")
        except NotFound as error:
            notify(f"There is no last good run: {error}")
            return None
        try:
            with zipfile.ZipFile(download) as zipped:
                (name,) = (name for name in zipped.namelist() if name.endswith(".tar"))
                packed = Path(zipped.extract(name, scratch))
        except (zipfile.BadZipFile, ValueError) as error:
            raise BadInput(f"the artifact '{artifact}' of {run.url} does not hold one packed run") from error
        notify(f"The last good run is {run.url}, of commit {run.commit}")
        return packed.replace(out / f"run-{run.id}.tar")


def fetch_history(repository: str, workflow: str, branch: str, artifact: str, out: Path, notify: Notify) -> Path | None:
    """Downloads the branch's newest history into `out`. Only one that never existed or has expired counts as none."""
    from pipeline.sources import github
    from pipeline.sources.github_api import NotFound

    try:
        if not (run := github.run_with_newest_artifact(repository, workflow, branch, artifact)):
            raise NotFound(f"no recent run of {workflow} on {branch} has the artifact '{artifact}'")
    except NotFound as error:
        notify(f"There is no history yet: {error}")
        return None
    with tempfile.TemporaryDirectory() as scratch:
        download = github.download_artifact(repository, run.id, artifact, Path(scratch, "artifact.zip"))
        try:
            with zipfile.ZipFile(download) as zipped, tarfile.open(fileobj=zipped.open("history.tar")) as tar:
                tar.extract(HISTORY, scratch, filter="data")
        except (zipfile.BadZipFile, tarfile.TarError, KeyError) as error:
            raise BadInput(f"the artifact '{artifact}' of {run.url} lacks history.tar with {HISTORY} in it") from error
        with atomic_path(out / HISTORY) as draft:
            shutil.move(Path(scratch, HISTORY), draft)
    notify(f"The history is that of {run.url}")
    return out / HISTORY


def calling_workflow() -> str | None:
    """The file's name. In a reusable workflow, GitHub names the one that called it."""
    return os.environ.get("GITHUB_WORKFLOW_REF", "").partition("@")[0].rpartition("/")[2] or None


def target_branch() -> str | None:
    """The branch that a pull request or a merge queue is for, or else the one that was pushed."""
    if base := os.environ.get("GITHUB_BASE_REF"):
        return base
    name = os.environ.get("GITHUB_REF_NAME", "")
    if name.startswith("gh-readonly-queue/"):
        return name.partition("/")[2].rpartition("/")[0]
    return name or None
