"""A folder in which the user resolves a conflict."""

import re
from pathlib import Path

import msgspec

from pipeline.errors import BadInput
from pipeline.patches.applying import DiffStep, lf, rewritten, with_line_ends
from pipeline.sources import git
from pipeline.sources.objects import Entry
from pipeline.sources.trees import Trees, walk
from pipeline.store.digests import digest
from pipeline.store.entries import empty_folder, remove_folder

_STATE = ".refresh.json"
_MARKER = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)


class _State(msgspec.Struct):
    waiting: str = ""  # the key of the conflict that the folder holds
    untouched: str = ""  # the tree of the folder's files before the user edited them
    resolved: dict[str, str] = msgspec.field(default={}, name="settled")  # the results of its earlier conflicts


class ConflictWorktree:
    """Holds only the files that the patch changes."""

    def __init__(self, trees: Trees, folder: Path) -> None:
        self._trees, self._objects, self.folder = trees, trees.objects, folder
        try:
            self._state = msgspec.json.decode((folder / _STATE).read_bytes(), type=_State)
        except (FileNotFoundError, msgspec.DecodeError):
            self._state = _State()

    def resolved(self, tree: str, step: DiffStep) -> str | None:
        """The tree with the user's resolution. The first call writes the conflict's files and returns None."""
        key = digest(tree, step.diff)
        if (earlier := self._state.resolved.get(key)) and self._trees.has(earlier):
            return earlier
        if self._state.waiting != key:
            self._write_conflict(tree, step, key)
        elif not self.unresolved():
            self._state.resolved[key], self._state.waiting = self._collected(tree, step), ""
            self._save()
            return self._state.resolved[key]
        return None

    def unresolved(self) -> list[str]:
        """The files that still have conflicts."""
        files = self._files()
        marked = [name for name in files if name.endswith(".rej") or _MARKER.search(self._read(name))]
        return marked or ((files or ["."]) if self._tree() == self._state.untouched else [])

    def holds_edits(self) -> bool:
        """Whether the user has begun to resolve a conflict, and no patch has been made of it yet."""
        state = self._state
        return bool(state.waiting and (state.resolved or self._tree() != state.untouched))

    def clear(self) -> bool:
        if ours := (self.folder / _STATE).exists():
            remove_folder(self.folder)
        return ours

    def _files(self) -> list[str]:
        return sorted(name for name in walk(self.folder) if name != _STATE)

    def _read(self, name: str) -> bytes:
        return b"" if (self.folder / name).is_symlink() else (self.folder / name).read_bytes()

    def _tree(self) -> str:
        with self._objects.scratch() as scratch:
            return self._trees.ingest(self.folder, self._files(), scratch / "index")

    def _save(self) -> None:
        (self.folder / _STATE).write_bytes(msgspec.json.encode(self._state))

    def _write_conflict(self, tree: str, step: DiffStep, key: str) -> None:
        if self.folder.exists() and not (self.folder / _STATE).exists():
            raise BadInput("this folder is in the way of the conflict's files; move it", self.folder)
        if self._state.waiting and self._tree() != self._state.untouched:
            raise BadInput(
                "this folder holds your edits for another pin or patch; 'patches refresh --abort' discards them",
                self.folder,
            )
        present = self._objects.blobs(tree, step.paths)
        if b"\r\n" not in step.diff:
            tree = rewritten(self._objects, tree, {path: lf(text) for path, text in present.items() if _is_text(text)})
        empty_folder(self.folder)
        self._state.waiting = ""
        self._save()
        with self._objects.scratch() as scratch:
            index, paths = scratch / "index", git.joined(present)
            self._objects.run("read-tree", tree, index=index)
            self._objects.run("checkout-index", "-uz", "--stdin", data=paths, index=index, work=self.folder)

            def apply(how: str) -> git.Done:
                words = ("apply", how, "--whitespace=nowarn", *step.options)
                return self._objects.attempt(*words, data=step.diff, index=index, work=self.folder)

            if apply("--3way").returncode and not self._objects.run("ls-files", "--unmerged", index=index):
                errors = apply("--reject").stderr
                # git writes no .rej for a file that is missing or in the way.
                if b" in index" in errors or b"Rejected hunk" not in errors:
                    (self.folder / "whole-patch.rej").write_bytes(step.diff)
        self._state.waiting, self._state.untouched = key, self._tree()
        self._save()

    def _collected(self, tree: str, step: DiffStep) -> str:
        """The user may have added or deleted files, and their editor may have changed the line ends."""
        edited = self._objects.entries(self._tree())
        edited = {path: entry for path, entry in edited.items() if not path.endswith(("~", ".orig", ".swp"))}
        changes: dict[str, Entry | None] = {**dict.fromkeys(step.paths), **edited}
        result = self._objects.grafted(tree, changes)
        before, after = (self._objects.blobs(version, list(edited)) for version in (tree, result))
        kept = {path: with_line_ends(old, lf(after[path])) for path, old in before.items() if _is_text(old)}
        return rewritten(self._objects, result, kept)


def _is_text(content: bytes) -> bool:
    return b"\0" not in content
