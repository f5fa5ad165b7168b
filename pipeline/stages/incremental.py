"""Keeps a workspace only as far as building in it equals a clean build."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

import msgspec

from pipeline.recipes import recipe_of
from pipeline.recipes.job import Job
from pipeline.sources.trees import Trees
from pipeline.store.digests import digest
from pipeline.store.entries import remove_folder

_STAMP = "stamp.json"
_CONFIGURES = re.compile(
    r"(^|/)(CMakeLists\.txt|CMakePresets\.json|setup\.py|pyproject\.toml|version\.txt|[^/]*\.cmake)$"
)


class _Stamp(msgspec.Struct):
    settings: str  # a digest of the toolchain, the steps and the needs
    tree: str
    files: str  # a digest of the names, sizes and times of what the build left


def bring_workspace_to(trees: Trees, job: Job, tree: str, settings: str) -> None:
    """Unless `seal` follows, the next build starts clean."""
    stamp_file = job.root / _STAMP
    stamp = _read(stamp_file.read_bytes()) if stamp_file.exists() else None
    stamp_file.unlink(missing_ok=True)
    keep = False
    if stamp and stamp.settings == settings and stamp.files == _state(job):
        keep = _prune(trees, job, stamp.tree, tree)
    if not keep:
        remove_folder(job.folders["build"].path)
    remove_folder(job.folders["out"].path)
    job.make_folders()
    keep_outputs = keep and job.writable_source and recipe_of(job.component).incremental
    trees.checkout(tree, job.folders["src"].path, keep_untracked=keep_outputs)


def write_stamp(job: Job, tree: str, settings: str) -> None:
    """For a configured workspace in which no step runs any more. Ninja would trust a file damaged after this."""
    with suppress(OSError):  # a full disk must not hide why the build ended
        (job.root / _STAMP).write_bytes(msgspec.json.encode(_Stamp(settings, tree, _state(job))))


def _state(job: Job) -> str:
    folders = [job.folders[name] for name in ("build", "src")]
    return digest([ascii(sorted(_stats(str(f.path)))) for f in folders if f.writable and f.path.is_dir()])


def _stats(folder: str) -> Iterator[tuple[str, int, int, int]]:
    with suppress(PermissionError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _stats(entry.path)
            else:
                found = entry.stat(follow_symlinks=False)
                yield entry.path, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def invalidate_stamp(trees: Trees, job: Job, tree: str) -> None:
    """For a person, who may change anything in the workspace: the next build will not trust it."""
    (job.root / _STAMP).unlink(missing_ok=True)
    job.make_folders()
    trees.checkout(tree, job.folders["src"].path, keep_untracked=True)


def _read(content: bytes) -> _Stamp | None:
    try:
        return msgspec.json.decode(content, type=_Stamp)
    except msgspec.DecodeError:
        return None


def _prune(trees: Trees, job: Job, old: str, new: str) -> bool:
    """Drops what Ninja and CMake would wrongly keep. False if the whole build tree must go."""
    if old == new:
        return True
    if not trees.has(old):
        return False
    build = recipe_of(job.component).build_path(job)
    changed = trees.changed(old, new)
    if any(_CONFIGURES.search(path) for path in changed):
        # A cached option would outlive a change of its default.
        (build / "CMakeCache.txt").unlink(missing_ok=True)
    added = {PurePosixPath(path).name.encode() for path in set(changed).difference(trees.files(old))}
    deps = build / ".ninja_deps"
    # A new header may shadow one of the same name, which changes no input that Ninja knows of.
    return not (added and deps.exists() and _names_any(deps.read_bytes(), added))


def _names_any(ninja_deps: bytes, names: set[bytes]) -> bool:
    """A path in Ninja's log of dependencies is followed by padding or a checksum, so match only its start."""
    return any(b"/" + name in ninja_deps or b"\\" + name in ninja_deps for name in names)
