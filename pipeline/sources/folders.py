"""Reads a folder of the user's into a tree. It never writes to the folder or to its .git."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pipeline.record.folder import RUN_PARTS, RunFolder
from pipeline.record.sources import SourceRecord, SubmoduleRecord
from pipeline.redaction import without_credentials
from pipeline.sources import git
from pipeline.sources.objects import SUBMODULE
from pipeline.sources.trees import Trees, selector, walk
from pipeline.store.digests import digest

# The files that mark this tool's output, and how each begins.
_RECORD = re.compile(rb'\{\s*"format":\s*\d+,\s*"verdict":')
_MARKS = {
    "/run.json": _RECORD,
    "/preflight.json": _RECORD,
    "/bisect.json": _RECORD,
    "/rocm-runs/.gitignore": re.compile(rb"\*\s*\Z"),
}


def read_folder(trees: Trees, folder: Path, only: Sequence[str], *, submodules: bool = True) -> SourceRecord:
    folder, keep = folder.resolve(), selector(only)
    cache = trees.store.root.resolve()
    own = f"{cache.relative_to(folder).as_posix()}/" if cache.is_relative_to(folder) else "/"
    listed = list(_files(folder, submodules))
    files = [name for name in listed if not name.endswith("/")]
    outputs = list(_outputs(folder, files))
    left_out = (own, *(f"{output}/" for output in outputs))
    paths = [
        path
        for path in files
        if "/__pycache__/" not in f"/{path}" and not f"{path}/".startswith(left_out) and keep(path)
    ]
    excluded = [f":(exclude,literal){output}" for output in outputs]
    status = ("status", "--porcelain", "--untracked-files=normal", "--", *excluded)
    index = trees.objects.root / "indexes" / digest(ascii(str(folder)), list(only), submodules)[:32]
    commit = head_of(folder)
    return SourceRecord(
        kind="folder",
        location=str(folder),
        tree=trees.ingest(folder, paths, index),
        commit=commit,
        uncommitted=bool(commit and git.output(ask(folder, *status))),
        empty_submodules=tuple(name[:-1] for name in listed if name.endswith("/") and keep(name)),
        submodules=(_submodules(folder) if submodules else ()) if commit else None,
    )


def _submodules(checkout: Path) -> tuple[SubmoduleRecord, ...] | None:
    if not (checkout / ".gitmodules").exists():
        return ()
    script = r'''printf '%s\0' "$displaypath" "$(git config remote.origin.url)" "$(git rev-parse HEAD)"'''
    done = ask(checkout, "submodule", "foreach", "--quiet", "--recursive", script)
    words = done.stdout.decode(errors="replace").split("\0")[:-1]
    rows = (words[start : start + 3] for start in range(0, len(words), 3))
    return None if done.returncode else tuple(SubmoduleRecord(p, without_credentials(url), c) for p, url, c in rows)


def ask(folder: Path, *words: str) -> git.Done:
    """Runs git with the user's settings, which say what is ignored and what counts as an edit."""
    return git.attempt(*words, cwd=folder, isolated=False)


def head_of(folder: Path) -> str | None:
    """The commit of a checkout's top folder."""
    if not (folder / ".git").exists():
        return None
    return ask(folder, "rev-parse", "--quiet", "--verify", "HEAD").stdout.decode().strip() or None


def _files(folder: Path, submodules: bool) -> Iterator[str]:
    """A name that ends in a slash is a submodule that is not checked out."""
    listed = git.names(ask(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard").stdout)
    if not listed or listed == ["./"]:  # the folder is in no repository, or its repository ignores all of it
        yield from walk(folder)
        return
    present, absent = _Present(folder), set()
    for name in dict.fromkeys(name.rstrip("/") for name in listed):
        kind = present.kind(name)
        if kind == "file":
            yield name
        elif kind == "folder" and submodules and (folder / name / ".git").exists():
            yield from (f"{name}/{path}" for path in _files(folder / name, submodules))
        elif submodules:
            absent.add(name)
    for row in git.names(ask(folder, "ls-files", "-z", "--stage").stdout) if absent else ():
        if row.startswith(SUBMODULE) and (name := row.partition("\t")[2]) in absent:
            yield f"{name}/"


def _outputs(folder: Path, files: Sequence[str]) -> Iterator[str]:
    """Runs and releases inside a source, which must not count as part of it. Files that git tracks always count."""
    endings = tuple(_MARKS)
    for name in files:
        if not f"/{name}".endswith(endings) or (file := folder / name).is_symlink():
            continue
        start = next(start for ending, start in _MARKS.items() if f"/{name}".endswith(ending))
        with file.open("rb") as stream:
            marked = start.match(stream.read(64))
        for part in _written_with(file) if marked else ():
            if part != folder and not ask(part.parent, "--literal-pathspecs", "ls-files", "--", part.name).stdout:
                yield part.relative_to(folder).as_posix()


def _written_with(mark: Path) -> list[Path]:
    """The output that belongs to a record file. `--out` may hold other files, and a record may be saved anywhere."""
    home = mark.parent
    if mark.name == "preflight.json":
        return [mark, home / "cells"]
    if mark.name == "run.json" and RunFolder(home).matrix.is_file():
        is_release = (home / "SHA256SUMS").is_file() and not (home / "cells").exists()
        return [home] if is_release else [home / part for part in RUN_PARTS]
    return [home] if mark.name == ".gitignore" else [mark]


class _Present:
    """Says whether a path is a file or a folder, reading each folder once. A path beneath a link counts as missing."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folders: dict[str, dict[str, str]] = {}

    def kind(self, path: str) -> str | None:
        parent, _, name = path.rpartition("/")
        if parent not in self._folders:
            self._folders[parent] = self._read(parent) if not parent or self.kind(parent) == "folder" else {}
        return self._folders[parent].get(name)

    def _read(self, folder: str) -> dict[str, str]:
        with os.scandir(self._root / folder) as entries:
            return {
                entry.name: "file" if entry.is_symlink() or entry.is_file() else "folder"
                for entry in entries
                if entry.is_symlink() or entry.is_file() or entry.is_dir()
            }
