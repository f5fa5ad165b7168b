"""Keeps a build tree only where building in it is known to equal a clean build."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from pipeline.errors import BadInput
from pipeline.recipes.job import step_inputs
from pipeline.record.folder import read_json, write_json
from pipeline.record.run import StageRecord
from pipeline.stages.base import Task
from pipeline.stages.host_files import host_files, host_files_changed
from pipeline.store.digests import digest
from pipeline.store.entries import remove_folder

_STAMP = "stamp.json"
_VENV, _VENV_STAMP = "venv", "venv.sha256"


class Configured(msgspec.Struct):
    """The record of a tree's configure step. That is never repeated, as CMake's second run can differ."""

    settings: str  # a digest of the toolchain, the steps and the dependencies
    stages: list[StageRecord]
    logs: dict[str, bytes]
    opened: set[str]  # the source files that it read; empty if that is not known


class _Stamp(msgspec.Struct):
    configured: Configured
    tree: str
    state: str  # a digest of the names, sizes and times of what the build left
    host_files: dict[str, str]
    cut_short: bool  # by Ctrl-C, a limit, the machine or `--until`


def kept_tree(task: Task, settings: str) -> Configured | None:
    """Brings the workspace to the task's source, and empties the build tree unless it can be kept."""
    job, stamp = task.job, None
    with suppress(BadInput, FileNotFoundError):
        stamp = read_json(job.root / _STAMP, _Stamp)
    (job.root / _STAMP).unlink(missing_ok=True)
    remove_folder(job.folders["out"].path)
    intact = stamp and stamp.configured.settings == settings and stamp.state == _state(task)
    job.make_folders()
    if not (intact and stamp and stamp.tree == task.tree and job.writable_source):
        task.context.trees.checkout(task.tree, job.folders["src"].path)
    if intact and stamp and not host_files_changed(stamp.host_files) and _is_safe(task, stamp):
        return stamp.configured
    if job.writable_source and intact:
        task.context.trees.checkout(task.tree, job.folders["src"].path)
    _empty_build_folder(task)
    return None


def _is_safe(task: Task, stamp: _Stamp) -> bool:
    if stamp.tree == task.tree:
        # A custom command may find what the last attempt left, and so pass where a clean build fails.
        return stamp.cut_short or bool(task.graph and not any(edge.generates for edge in task.graph.edges))
    trees, job, opened = task.context.trees, task.job, stamp.configured.opened
    # If inotify did not even see CMake read its own file, it was not working.
    if job.writable_source or "CMakeLists.txt" not in opened or not trees.has(stamp.tree):
        return False
    edited = trees.edited_in_place(stamp.tree, task.tree)
    if edited is None or edited & opened or not (graph := task.graph):
        return False
    from pipeline.stages.safe_edits import only_compilers_read

    source = job.folders["src"]
    return only_compilers_read(graph, source.path, task.executor.locate("src", source), task.source_files, edited)


def write_stamp(task: Task, configured: Configured) -> None:
    """Stamps a configured workspace after its last step. Without a stamp, the next build starts clean."""
    with suppress(OSError):  # a full disk must not hide why the build ended
        outside = task.done.host_files or host_files(task)
        ended = any(stage.name == "build" or stage.status == "failed" for stage in task.done.stages)
        cut_short = not ended or any(finding.kind == "infrastructure" for finding in task.done.findings)
        write_json(task.job.root / _STAMP, _Stamp(configured, task.tree, _state(task), outside, cut_short))


def write_venv_stamp(task: Task) -> None:
    """The Python environment outlives the build tree, as long as no later step changes it."""
    if (task.job.folders["build"].path / _VENV).is_dir():
        (task.job.root / _VENV_STAMP).write_text(_venv_state(task))


def invalidate_stamp(task: Task) -> None:
    """Prepares the workspace for `shell`, where anything may change. The next build starts clean."""
    for name in (_STAMP, _VENV_STAMP):
        (task.job.root / name).unlink(missing_ok=True)
    task.job.make_folders()
    task.context.trees.checkout(task.tree, task.job.folders["src"].path, keep_untracked=True)


def _empty_build_folder(task: Task) -> None:
    build, stamp = task.job.folders["build"].path, task.job.root / _VENV_STAMP
    if stamp.is_file() and stamp.read_bytes() == _venv_state(task).encode():
        for path in build.iterdir():
            if path.name != _VENV:
                remove_folder(path)
    else:
        remove_folder(build)
    stamp.unlink(missing_ok=True)
    task.job.make_folders()


def _venv_state(task: Task) -> str:
    """The script that makes the environment checks its packages. This covers all else that went into it."""
    steps = [step for step in task.recipe.configure(task.job) if step.name == "environment"]
    files = sorted(stat for stat in _stats(task.job.folders["build"].path / _VENV) if not stat[0].endswith(".pyc"))
    return digest(task.executor.identity, step_inputs(steps), ascii(files))


def _state(task: Task) -> str:
    folders = [task.job.folders[name] for name in ("build", "src")]
    return digest([ascii(sorted(_stats(folder.path))) for folder in folders if folder.writable])


def _stats(folder: Path | str) -> Iterator[tuple[str, int, int, int]]:
    with suppress(PermissionError, FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _stats(entry.path)
            else:
                found = entry.stat(follow_symlinks=False)
                yield entry.path, found.st_size, found.st_mtime_ns, found.st_ctime_ns
